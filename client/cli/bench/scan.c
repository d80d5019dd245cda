#include "client/cli/bench/scan.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/formats/console.h"

#define SCAN_ROWS 1024

struct candidate {
    double key;
    uint64_t row;
    int64_t id;
};

/* One query's way through the points. */
struct probe {
    struct sampled_answer *expected;
    double bound; /* all keys from here up are alike too far */
    struct candidate *candidates;
    size_t count, capacity;
};

struct scan {
    const struct workload *workload;
    const struct question *question;
    knnd_dtype type;
    knnd_metric metric;
    const double *box;
    struct probe probes[MAX_SAMPLES];
    size_t probe_count;
};

static bool wants_labels(const struct search *search)
{
    enum question_kind kind = search->question->kind;
    return knnd_index_labelled(search->index) && !search->question->row_numbers &&
           (kind == NEAREST || kind == LISTS);
}

const char *scan_obstacle(const struct workload *workload)
{
    knnd_metric metric = knnd_index_metric(workload->search->index);
    if (metric == KNND_COSINE || metric == KNND_SPHERE)
        return metric == KNND_COSINE ? "the cosine metric" : "the sphere metric";
    if (metric > KNND_SPHERE)
        return "an unknown metric";
    if (wants_labels(workload->search) && workload->options->id_column == NULL)
        return "labels, unless --id-column or --row-numbers is given";
    return NULL;
}

/* ---- The distance of docs/answers.md ----
 *
 * Rounding a float64 sum or root of float32 values gives the float32 one. */

/* Along one axis, by the shorter way round. remainder() wraps exactly, to within half a period. */
static double gap(const struct scan *scan, uint32_t axis, double from, double to)
{
    if (scan->box == NULL || isinf(scan->box[axis]))
        return fabs(real_round(scan->type, to - from));
    double period = scan->box[axis], half = real_round(scan->type, period / 2);
    from = remainder(from, period);
    to = remainder(to, period);
    double around = real_round(scan->type, half - fabs(to)) +
                    real_round(scan->type, period - half - fabs(from));
    return real_round(scan->type, fmin(fabs(to - from), around));
}

static double grow(const struct scan *scan, double key, double difference)
{
    if (scan->metric == KNND_MANHATTAN)
        return real_round(scan->type, key + difference);
    if (scan->metric == KNND_CHEBYSHEV)
        return fmax(key, difference);
    return scan->type == KNND_F32 ? fmaf((float)difference, (float)difference, (float)key)
                                  : fma(difference, difference, key);
}

/* A key only grows, so it stops at the probe's bound. */
static double key_of(const struct scan *scan, const struct probe *probe, const void *point)
{
    const struct table *queries = scan->workload->search->table;
    const void *query = workload_query(scan->workload, probe->expected->query);
    double key = 0;
    for (uint32_t j = 0; j < queries->coords.count && key < probe->bound; j++) {
        double from = real_round(scan->type, real_get(queries->type, query, j));
        key = grow(scan, key, gap(scan, j, from, real_get(scan->type, point, j)));
    }
    return key;
}

static double distance_of(const struct scan *scan, double key)
{
    return scan->metric == KNND_EUCLIDEAN ? real_round(scan->type, sqrt(key)) : key;
}

/* A key that is surely beyond the radius or the last edge. */
static double first_bound(const struct scan *scan)
{
    const struct edges *edges = &scan->question->edges;
    double reach = edges->count > 0 ? edges->values[edges->count - 1] : scan->question->reach;
    return 1.001 * (scan->metric == KNND_EUCLIDEAN ? reach * reach : reach) + FLT_MIN;
}

/* ---- Probes ---- */

static int compare_candidates(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->row > b->row) - (a->row < b->row);
}

/* Sorts the candidates, and keeps the first k. Rows ascend, so a later tie cannot displace one. */
static void prune(struct probe *probe, size_t k)
{
    if (probe->count > 0)
        qsort(probe->candidates, probe->count, sizeof *probe->candidates, compare_candidates);
    if (k > 0 && probe->count >= k) {
        probe->count = k;
        probe->bound = probe->candidates[k - 1].key;
    }
}

static void keep(struct probe *probe, size_t k, struct candidate candidate)
{
    if (probe->count == probe->capacity) {
        probe->capacity = 2 * probe->capacity + 16;
        probe->candidates =
            must(reallocarray(probe->candidates, probe->capacity, sizeof candidate));
    }
    probe->candidates[probe->count++] = candidate;
    if (probe->count == 2 * k)
        prune(probe, k);
}

/* From the far end, where most pairs are. */
static size_t tally_of(const struct scan *scan, double distance)
{
    const struct edges *edges = &scan->question->edges;
    size_t tally = edges->count;
    while (tally > 0 && distance < real_round(scan->type, edges->values[tally - 1]))
        tally--;
    return tally;
}

static void offer(const struct scan *scan, struct probe *probe, struct candidate candidate)
{
    const struct question *question = scan->question;
    if (question->kind == PAIRS)
        probe->expected->tallies[tally_of(scan, distance_of(scan, candidate.key))]++;
    else if (candidate.key >= probe->bound ||
             distance_of(scan, candidate.key) > real_round(scan->type, question->reach))
        return;
    else if (question->kind == COUNTS)
        probe->expected->count++;
    else
        keep(probe, question->k, candidate);
}

static void conclude(const struct scan *scan, struct probe *probe)
{
    prune(probe, scan->question->k);
    for (size_t rank = 0; rank < probe->count; rank++) {
        const struct candidate *found = &probe->candidates[rank];
        double distance = scan->question->with_distances ? distance_of(scan, found->key) : 0;
        sampled_answer_add(probe->expected, (struct neighbour){found->id, distance});
    }
    free(probe->candidates);
}

/* ---- Points ---- */

static bool is_skipped(const struct table *points, const void *point)
{
    double limit = points->type == KNND_F32 ? 1e17F : 1e150;
    uint32_t j = 0;
    while (j < points->coords.count && fabs(real_get(points->type, point, j)) <= limit)
        j++;
    return j < points->coords.count;
}

static void visit(struct scan *scan, const void *point, struct candidate candidate)
{
    for (size_t i = 0; i < scan->probe_count; i++) {
        candidate.key = key_of(scan, &scan->probes[i], point);
        offer(scan, &scan->probes[i], candidate);
    }
}

static bool visit_all(struct scan *scan, struct table *points)
{
    const struct table_rows block = load_allocate(points, SCAN_ROWS);
    const int64_t *labels = wants_labels(scan->workload->search) ? block.labels : NULL;
    size_t rows = SCAN_ROWS;
    bool ok = true;
    while (rows == SCAN_ROWS && (ok = table_read(points, &block, SCAN_ROWS, &rows))) {
        for (size_t i = 0; i < rows; i++) {
            const void *point = (const char *)block.points + i * table_row_size(points);
            uint64_t row = points->rows_read - rows + i;
            if (!is_skipped(points, point))
                visit(scan, point,
                      (struct candidate){.row = row,
                                         .id = labels != NULL ? labels[i] : (int64_t)row});
        }
        progress_show(table_progress(points), "checking answers");
    }
    load_free(&block);
    return ok;
}

bool scan_file(const struct workload *workload, const char *path, struct sampled_answer *expected,
               size_t count)
{
    const struct search *search = workload->search;
    struct scan scan = {
        .workload = workload,
        .question = search->question,
        .type = search->type,
        .metric = knnd_index_metric(search->index),
        .box = knnd_index_box(search->index),
    };
    scan.probe_count = count;
    for (size_t i = 0; i < count; i++)
        scan.probes[i] = (struct probe){.expected = &expected[i], .bound = first_bound(&scan)};

    const struct coordinate_spec spec = {.type = search->type};
    struct table *points = load_open(workload->options, path, &spec);
    bool ok = points != NULL &&
              (points->coords.count == search->table->coords.count ||
               COMPLAIN("%s: it does not have the index's dimensions", points->input.name)) &&
              visit_all(&scan, points);
    table_close(points);
    for (size_t i = 0; i < count; i++)
        conclude(&scan, &scan.probes[i]);
    return ok;
}
