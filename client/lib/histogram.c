/* Histograms of an index's columns. Each is one request, whose values the server checks. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/lib/client.h"

/* Either a column's bins, with the arrays for their counts, or a range that filters the points. */
struct histogram_entry {
    union {
        ProtobufCMessage base;
        Knnd__Bins bins;
        Knnd__Range range;
    };
    uint64_t *counts, *below, *above;
};

struct knnd_histogram {
    char name[NAME_SIZE];
    uint64_t generation;
    struct histogram_entry *entries;
    size_t count;
    struct failure failure; /* the latest failure of an _add function */
};

struct histogram_call {
    knnd_call call;
    char name[NAME_SIZE];
    struct histogram_entry *entries;
    Knnd__Histogram body; /* points into `entries` */
};

/* ---- Describing a histogram ---- */

knnd_histogram *knnd_histogram_new(const char *index)
{
    knnd_histogram *histogram = calloc(1, sizeof *histogram);
    if (histogram != NULL)
        snprintf(histogram->name, sizeof histogram->name, "%s", index);
    return histogram;
}

void knnd_histogram_free(knnd_histogram *histogram)
{
    if (histogram != NULL)
        free(histogram->entries);
    free(histogram);
}

static void add(knnd_histogram *histogram, const struct histogram_entry *entry)
{
    struct histogram_entry *entries =
        reallocarray(histogram->entries, histogram->count + 1, sizeof *entry);
    if (entries == NULL) {
        failure_set(&histogram->failure, KNND_NO_MEMORY, "out of memory");
        return;
    }
    histogram->entries = entries;
    entries[histogram->count++] = *entry;
}

void knnd_histogram_add_column(knnd_histogram *histogram, uint32_t column, const double *edges,
                               uint32_t bins, uint64_t *counts, uint64_t *below, uint64_t *above)
{
    if (edges == NULL || bins == 0) {
        failure_set(&histogram->failure, KNND_INVALID, "column %u has no bins", column);
        return;
    }
    struct histogram_entry entry = {.bins = KNND__BINS__INIT};
    entry.bins.column = column;
    entry.bins.edges = bytes_of(edges, sizeof *edges, 0, (size_t)bins + 1);
    entry.counts = counts;
    entry.below = below;
    entry.above = above;
    add(histogram, &entry);
}

void knnd_histogram_add_where(knnd_histogram *histogram, uint32_t column, double low, double high)
{
    struct histogram_entry entry = {.range = KNND__RANGE__INIT};
    entry.range.column = column;
    entry.range.low = low;
    entry.range.high = high;
    add(histogram, &entry);
}

void knnd_histogram_set_generation(knnd_histogram *histogram, uint64_t generation)
{
    histogram->generation = generation;
}

/* ---- The call ---- */

static struct histogram_call *histogram_call_of(knnd_call *call)
{
    return CONTAINER_OF(call, struct histogram_call, call);
}

static void produce(knnd_call *call)
{
    call_request(call, KNND__REQUEST__BODY_HISTOGRAM, &histogram_call_of(call)->body);
    call_sent_all(call);
}

static bool take_tally(const struct histogram_entry *entry, const Knnd__Tally *tally)
{
    if (tally->counts.len != entry->bins.edges.len - sizeof(double))
        return false;
    if (entry->counts != NULL)
        memcpy(entry->counts, tally->counts.data, tally->counts.len);
    if (entry->below != NULL)
        *entry->below = tally->below;
    if (entry->above != NULL)
        *entry->above = tally->above;
    return true;
}

static bool consume(knnd_call *call, struct request *request, const Knnd__Reply *reply)
{
    (void)request;
    const Knnd__Histogram *asked = &histogram_call_of(call)->body;
    if (reply->body_case != KNND__REPLY__BODY_TALLIES || reply->more ||
        reply->tallies->n_tallies != asked->n_bins ||
        (asked->generation != 0 && reply->tallies->generation != asked->generation))
        return false;
    call->generation = reply->tallies->generation;
    bool fits = true;
    for (size_t i = 0; fits && i < asked->n_bins; i++)
        fits = take_tally(CONTAINER_OF(asked->bins[i], struct histogram_entry, bins),
                          reply->tallies->tallies[i]);
    return fits;
}

static void finish(knnd_call *call)
{
    struct histogram_call *fill = histogram_call_of(call);
    free(fill->entries);
    free(fill->body.bins);
    free(fill->body.where);
}

static bool copy(struct histogram_call *fill, const knnd_histogram *histogram)
{
    Knnd__Histogram *body = &fill->body;
    knnd__histogram__init(body);
    body->name = memcpy(fill->name, histogram->name, sizeof fill->name);
    body->generation = histogram->generation;

    size_t room = histogram->count + 1; /* never 0 */
    fill->entries = calloc(room, sizeof *fill->entries);
    body->bins = calloc(room, sizeof(Knnd__Bins *));
    body->where = calloc(room, sizeof(Knnd__Range *));
    if (fill->entries == NULL || body->bins == NULL || body->where == NULL)
        return false;
    for (size_t i = 0; i < histogram->count; i++) {
        struct histogram_entry *entry = &fill->entries[i];
        *entry = histogram->entries[i];
        if (entry->base.descriptor == &knnd__bins__descriptor)
            body->bins[body->n_bins++] = &entry->bins;
        else
            body->where[body->n_where++] = &entry->range;
    }
    return true;
}

knnd_call *knnd_start_fill_histogram(knnd_client *client, const knnd_histogram *histogram)
{
    static const struct call_kind kind = {.size = sizeof(struct histogram_call),
                                          .produce = produce,
                                          .consume = consume,
                                          .finish = finish};
    knnd_call *call = call_new(client, &kind);
    if (call == NULL || call->status != KNND_PENDING)
        return call;
    call->owner = owner_of(&client->owner, histogram->name);
    if (histogram->failure.status != KNND_OK)
        call_fail(call, histogram->failure.status, "%s", histogram->failure.text);
    else if (!copy(histogram_call_of(call), histogram))
        call_fail_no_memory(call);
    client_send(client);
    return call;
}

knnd_status knnd_fill_histogram(knnd_client *client, const knnd_histogram *histogram)
{
    return call_complete(client, knnd_start_fill_histogram(client, histogram), NULL);
}

/* ---- Even bins: Python has the same rule, so that every client gives the same counts ---- */

#define MAX_EXACT_INTEGER 0x1p53

static double nearest_integer(double value)
{
    return (double)(int64_t)(value + copysign(0.5, value));
}

/* Returns the power of ten that makes integers of both ends, or 0 if their sums would round. */
static double scale_for(double low, double high, uint32_t bins)
{
    double largest = MAX(MAX(fabs(low), fabs(high)), 1) * bins, scale = 1;
    while (largest * scale <= MAX_EXACT_INTEGER) {
        if (nearest_integer(low * scale) / scale == low &&
            nearest_integer(high * scale) / scale == high)
            return scale;
        scale *= 10;
    }
    return 0;
}

void knnd_even_edges(double low, double high, uint32_t bins, double *edges)
{
    double scale = bins > 1 && low <= high ? scale_for(low, high, bins) : 0;
    double first = scale > 0 ? nearest_integer(low * scale) : 0;
    double last = scale > 0 ? nearest_integer(high * scale) : 0;
    for (uint32_t i = 1; i < bins; i++) {
        double before = i, after = bins - i;
        /* With integers, the division is the only rounding. */
        double edge = scale > 0 ? (first * after + last * before) / (scale * bins)
                                : low * (after / bins) + high * (before / bins);
        edges[i] = MIN(MAX(edge, i > 1 ? edges[i - 1] : low), high);
    }
    edges[0] = low;
    edges[bins] = high;
}
