/* The benchmark's own answers, by a plain scan of the index's points. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/brute_force.h"
#include "client/cli/bench/bench.h"
#include "client/cli/commands.h"
#include "client/formats/console.h"

#define SCAN_ROWS 1024

/* The state of one sampled query. */
struct scan_probe {
    struct sampled_answer *expected;
    void *query;  /* in the index's type */
    double bound; /* keys from here up are all too far */
    struct brute_top top;
};

struct scan {
    const struct bench_workload *workload;
    const struct question *question;
    struct brute_metric metric;
    struct scan_probe probes[MAX_SAMPLES];
    size_t probe_count;
};

static bool wants_labels(const struct search_job *search)
{
    enum question_kind kind = search->question->kind;
    return knnd_index_labelled(search->index) && !search->question->row_numbers &&
           (kind == NEAREST || kind == LISTS);
}

const char *scan_obstacle(const struct bench_workload *workload)
{
    knnd_metric metric = knnd_index_metric(workload->search->index);
    if (metric == KNND_COSINE || metric == KNND_SPHERE)
        return metric == KNND_COSINE ? "the cosine metric" : "the sphere metric";
    if (metric > KNND_DOT)
        return "an unknown metric";
    if (wants_labels(workload->search) && workload->options->id_column == NULL)
        return "labels, unless --id-column or --row-numbers is given";
    return NULL;
}

/* ---- Distances ---- */

static struct brute_metric metric_of(const struct search_job *search)
{
    static const enum brute_norm norms[] = {
        [KNND_EUCLIDEAN] = BRUTE_SQUARES,
        [KNND_MANHATTAN] = BRUTE_SUM,
        [KNND_CHEBYSHEV] = BRUTE_LARGEST,
        [KNND_DOT] = BRUTE_DOT,
    };
    return (struct brute_metric){
        .type = search->type == KNND_F32 ? SCALAR_F32 : SCALAR_F64,
        .dimensions = search->table->coords.count,
        .norm = norms[knnd_index_metric(search->index)],
        .periods = knnd_index_box(search->index),
    };
}

/* Rounding the float64 root of a float32 gives its float32 root. */
static double distance_of(const struct scan *scan, double key)
{
    return scan->metric.norm == BRUTE_SQUARES ? scalar_round(scan->metric.type, sqrt(key)) : key;
}

/* A key that is surely beyond the radius or the last edge. */
static double first_bound(const struct scan *scan)
{
    if (scan->metric.norm == BRUTE_DOT)
        return INFINITY; /* an inner product cannot be cut short, so a bound saves nothing */
    const struct edges *edges = &scan->question->edges;
    double reach = edges->count > 0 ? edges->values[edges->count - 1] : scan->question->reach;
    return 1.001 * (scan->metric.norm == BRUTE_SQUARES ? reach * reach : reach) + FLT_MIN;
}

/* ---- Probes ---- */

static struct scan_probe probe_for(const struct scan *scan, struct sampled_answer *expected)
{
    const struct table *queries = scan->workload->search->table;
    const void *row = workload_query(scan->workload, expected->query);
    enum scalar type = scan->metric.type;
    void *query = must(calloc(scan->metric.dimensions, scalar_size(type)));
    for (uint32_t j = 0; j < scan->metric.dimensions; j++)
        scalar_set(type, query, j, real_get(queries->type, row, j));
    uint32_t k = scan->question->k > 0 ? scan->question->k : UINT32_MAX;
    return (struct scan_probe){expected, query, first_bound(scan), .top = {type, .k = k}};
}

static void keep(struct scan_probe *probe, struct brute_hit hit)
{
    struct brute_top *top = &probe->top;
    top->keys = grow_array(top->keys, top->count, scalar_size(top->type));
    top->ids = grow_array(top->ids, top->count, sizeof *top->ids);
    top->labels = grow_array(top->labels, top->count, sizeof *top->labels);
    brute_top_offer(top, hit);
    probe->bound = fmin(probe->bound, brute_top_bound(top));
}

static void offer(const struct scan *scan, struct scan_probe *probe, struct brute_hit hit)
{
    const struct question *question = scan->question;
    enum scalar type = scan->metric.type;
    if (question->kind == PAIRS)
        probe->expected->tallies[brute_bin(type, question->edges.values, question->edges.count,
                                           distance_of(scan, hit.key))]++;
    else if (hit.key >= probe->bound ||
             distance_of(scan, hit.key) > scalar_round(type, question->reach))
        return;
    else if (question->kind == COUNTS)
        probe->expected->count++;
    else
        keep(probe, hit);
}

static void finish_probe(const struct scan *scan, struct scan_probe *probe)
{
    struct brute_top *top = &probe->top;
    brute_top_sort(top);
    for (size_t rank = 0; rank < top->count; rank++) {
        double key = scalar_get(top->type, top->keys, rank);
        double distance = scan->question->with_distances ? distance_of(scan, key) : 0;
        sampled_answer_add(probe->expected, (struct neighbour){top->labels[rank], distance});
    }
    free(top->keys);
    free(top->ids);
    free(top->labels);
    free(probe->query);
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
            struct brute_hit hit = {.id = (uint32_t)row,
                                    .label = labels != NULL ? labels[i] : (int64_t)row};
            size_t probes = is_skipped(points, point) ? 0 : scan->probe_count;
            for (struct scan_probe *probe = scan->probes; probe < scan->probes + probes; probe++) {
                hit.key = brute_key(&scan->metric, probe->query, point, probe->bound);
                offer(scan, probe, hit);
            }
        }
        progress_show(table_progress(points), "checking answers");
    }
    load_free(&block);
    return ok;
}

bool scan_file(const struct bench_workload *workload, const char *path,
               struct sampled_answer *expected, size_t count)
{
    const struct search_job *search = workload->search;
    struct scan scan = {
        .workload = workload,
        .question = search->question,
        .metric = metric_of(search),
        .probe_count = count,
    };
    for (size_t i = 0; i < count; i++)
        scan.probes[i] = probe_for(&scan, &expected[i]);

    const struct coordinate_spec spec = {.type = search->type,
                                         .metric = knnd_index_metric(search->index)};
    struct table *points = load_open(workload->options, path, &spec);
    bool ok = points != NULL &&
              (points->coords.count == search->table->coords.count ||
               COMPLAIN("%s: it does not have the index's dimensions", points->input.name)) &&
              visit_all(&scan, points);
    table_close(points);
    for (size_t i = 0; i < count; i++)
        finish_probe(&scan, &scan.probes[i]);
    return ok;
}
