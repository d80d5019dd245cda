/* The points within a radius.
 *
 * A trip counts them for a run of queries. For lists, more trips follow, each for as many of those
 * queries as fill a piece, with exactly enough results for each. A list that is too long for that
 * goes in pages, each the next nearest after the last. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/core/queries/question.h"

#define MAX_COUNTED 65536U /* ahead of their lists, which `starts` has room for */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define PAGE 30U /* so that a small index, which is quick to build, has lists of several */
#else
#define PAGE MAX_K
#endif

_Static_assert(3 * sizeof(double) * PAGE < PIECE_BYTES, "a page fits a piece in any form");

struct radius {
    struct search search;
    uint64_t reach;
    double *radii; /* [query], or NULL if all have that reach; NaN skips the query */

    /* Of the run that was last counted: how many neighbours come before each query, and the end. */
    uint64_t *starts;
    uint32_t first_counted, counted_end;

    /* Of a list that goes in pages: how much has gone, and where the rest begins. */
    uint32_t paged, next_id;
    uint64_t next_key;
};

static struct radius *radius_of(struct search *search)
{
    return CONTAINER_OF(search, struct radius, search);
}

static bool wants_lists(const struct search *search)
{
    return search->form.detail != KNND__DETAIL__DETAIL_COUNTS;
}

/* ---- Starting ---- */

/* Sets `widest` to the largest. */
static bool take_radii(struct radius *self, const ProtobufCBinaryData *given, double *widest,
                       struct error *error)
{
    const struct queries *queries = &self->search.queries;
    *widest = 0;
    for (size_t i = 0; i < queries->count; i++) {
        self->radii[i] = real_at(given, i);
        if (queries->skip_invalid && (isnan(self->radii[i]) || queries_is_skipped(queries, i))) {
            self->radii[i] = NAN;
            continue;
        }
        if (!check_distance(self->radii[i], "the radius", error)) {
            error_wrap(error, "bad query: row %" PRIu64, queries->first_row + i);
            return false;
        }
        *widest = MAX(*widest, self->radii[i]);
    }
    return true;
}

static bool start(struct search *search, const Knnd__Request *request, struct error *error)
{
    const Knnd__Query *query = request->query;
    struct radius *self = radius_of(search);
    size_t count = search->queries.count;
    bool each = query->question_case == KNND__QUERY__QUESTION_RADII;
    if (each && query->radii.len != count * sizeof(double))
        return FAIL(error, ERROR_INVALID,
                    "%zu bytes of radii are not a float64 for each of %zu queries",
                    query->radii.len, count);

    size_t radii = each ? count : 0, starts = wants_lists(search) ? MIN(count, MAX_COUNTED) : 0;
    if (!search_allocate(search, radii * sizeof(double) + (starts + 1) * sizeof(uint64_t), error))
        return false;
    self->starts = search->extra;
    self->radii = each ? (double *)(self->starts + starts + 1) : NULL;

    double widest = each ? 0 : query->radius;
    if (!(each ? take_radii(self, &query->radii, &widest, error)
               : check_distance(widest, "the radius", error)))
        return false;
    self->reach = largest_key_within(&search->form.converter, widest);
    search_set_pace_key(search, widest);
    /* Nobody knows yet how long the lists are; the session holds back those that would not fit. */
    search->task.cost += wants_lists(search) ? 0 : MIN(count * sizeof(uint32_t), PIECE_BYTES);
    return true;
}

/* ---- Planning ---- */

static const uint64_t *next_starts(const struct radius *self)
{
    return self->starts + (self->search.answered - self->first_counted);
}

static size_t plan_count(struct search *search)
{
    struct work_item *item = &search->item;
    size_t most = wants_lists(search) ? MAX_COUNTED : PIECE_BYTES / sizeof(uint32_t);
    item->op = &range_count_op;
    item->result_starts = NULL;
    item->group.k = 1;
    item->queries = (uint32_t)MIN(search->queries.count - search->answered, most);
    return wants_lists(search) ? 0 : item->queries * sizeof(uint32_t);
}

static size_t plan_lists(struct search *search)
{
    struct work_item *item = &search->item;
    const uint64_t *starts = next_starts(radius_of(search));
    uint32_t queries = 0, counted = radius_of(search)->counted_end - search->answered;
    while (queries < counted && starts[queries + 1] - starts[queries] <= PAGE &&
           form_size(&search->form, queries + 1, starts[queries + 1] - starts[0]) <= PIECE_BYTES)
        queries++;

    item->op = queries > 0 ? &range_list_op : &knn_select_op;
    item->result_starts = queries > 0 ? starts : NULL;
    item->group.k = queries > 0 ? 0 : PAGE;
    item->queries = MAX(queries, 1);
    return form_size(&search->form, item->queries,
                     queries > 0 ? starts[queries] - starts[0] : PAGE);
}

static size_t plan(struct search *search)
{
    bool counted = search->answered < radius_of(search)->counted_end;
    return counted ? plan_lists(search) : plan_count(search);
}

/* ---- On a worker ---- */

static void fill(struct search *search, struct batch *batch)
{
    const struct radius *self = radius_of(search);
    const struct work_item *item = &search->item;
    for (uint32_t i = 0, result = 0; i < item->slice.queries; i++) {
        size_t nth = search->answered + i;
        bool is_skipped = self->radii != NULL && isnan(self->radii[nth]);
        uint64_t reach = self->radii == NULL || is_skipped
                             ? self->reach
                             : largest_key_within(&search->form.converter, self->radii[nth]);
        uint32_t results = (uint32_t)work_item_results(item, i + 1) - result;
        struct key_range *key_range = &batch->key_ranges[item->slice.first_query + i];
        *key_range = queries_key_range(&search->queries, nth, reach,
                                       item->slice.first_result + result, results);
        result += results;
        if (results == 0 || is_skipped)
            key_range_make_empty(key_range);
        if (self->paged > 0) {
            key_range->first_key = self->next_key;
            key_range->first_id = self->next_id;
        }
    }
}

static void take_counts(struct search *search, uint32_t *counts, struct scratch *scratch)
{
    struct radius *self = radius_of(search);
    uint32_t queries = search->item.slice.queries;
    if (!wants_lists(search)) {
        search_reply(search, (struct piece){.rows = queries, .counts = counts}, scratch);
        return;
    }
    self->first_counted = search->answered;
    self->counted_end = search->answered + queries;
    self->starts[0] = 0;
    for (size_t i = 0; i < queries; i++)
        self->starts[i + 1] = self->starts[i] + counts[i];
}

static void take_lists(struct search *search, struct piece piece, struct scratch *scratch)
{
    const uint64_t *starts = next_starts(radius_of(search));
    piece.rows = search->item.slice.queries;
    piece.results = starts[piece.rows] - starts[0];
    piece.counts = scratch->counts;
    for (size_t i = 0; i < piece.rows; i++)
        piece.counts[i] = (uint32_t)(starts[i + 1] - starts[i]);
    search_reply(search, piece, scratch);
}

static void take_page(struct search *search, struct piece piece, struct scratch *scratch)
{
    struct radius *self = radius_of(search);
    const uint64_t *starts = next_starts(self);
    uint32_t left = (uint32_t)(starts[1] - starts[0]) - self->paged, count = MIN(left, PAGE);
    size_t key_size = scalar_size(search->form.converter.type);
    self->next_key = 0;
    memcpy(&self->next_key, (const char *)piece.keys + (count - 1) * key_size, key_size);
    self->next_id = piece.ids[count - 1] + 1;
    self->paged = count < left ? self->paged + count : 0;

    piece.rows = 1;
    piece.results = count;
    piece.counts = &count;
    piece.continued = count < left;
    search_reply(search, piece, scratch);
}

static void answer(struct search *search, struct batch *batch, struct scratch *scratch)
{
    if (batch->op == &range_count_op)
        take_counts(search, batch->counts + search->item.slice.first_result, scratch);
    else if (batch->op == &range_list_op)
        take_lists(search, search_results(search, batch), scratch);
    else
        take_page(search, search_results(search, batch), scratch);
}

const struct query_handler radius_question = {
    .size = sizeof(struct radius),
    .start = start,
    .plan = plan,
    .fill = fill,
    .answer = answer,
    .answer_none = search_reply_empty,
};
