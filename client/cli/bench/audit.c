#include "client/cli/bench/audit.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/console.h"

#define SCAN_ROWS 1024

struct neighbour {
    double key;
    int64_t id;
};

static const void *query_of(const struct workload *workload, const struct witnesses *witnesses,
                            size_t nth)
{
    return workload->points + witnesses->queries[nth] * table_row_size(workload->search->table);
}

static bool compare(const struct workload *workload, const struct witnesses *witnesses,
                    const struct answers *truth, const char *source)
{
    const struct answers *timed = &witnesses->answers;
    knnd_type type = workload->search->type;
    size_t k = workload->options->k;
    for (size_t at = 0; at < timed->rows * k; at++) {
        double found = real_get(type, timed->distances, at),
               right = real_get(type, truth->distances, at);
        if (timed->ids[at] != truth->ids[at] || found != right)
            return COMPLAIN("wrong answer: query %zu, rank %zu was id %" PRId64
                            " at %.17g, but %s gives %" PRId64 " at %.17g",
                            witnesses->queries[at / k], at % k, timed->ids[at], found, source,
                            truth->ids[at], right);
    }
    return true;
}

bool audit_by_asking(const struct workload *workload, const struct witnesses *witnesses,
                     const struct server *server)
{
    const struct search *search = workload->search;
    size_t k = workload->options->k;
    struct answers truth = answers_allocate(witnesses->answers.rows, (uint32_t)k, search->type);
    bool ok = true;
    for (size_t i = 0; ok && i < truth.rows; i++) {
        knnd_query_set_points(search->query, search->table->type, query_of(workload, witnesses, i),
                              1, search->table->dimensions);
        knnd_query_set_output(search->query, truth.ids + i * k, search->type,
                              (char *)truth.distances + i * k * real_size(search->type), NULL);
        ok = server_ok(server, knnd_search(server->client, search->query));
    }
    ok = ok && compare(workload, witnesses, &truth, "asking again");
    answers_free(&truth);
    return ok;
}

/* The distance of docs/answers.md, squared; NaN for a point that an index would skip. The sum only
 * grows, so it stops at `enough`. */
static double key_between(const struct table *points, const void *point, knnd_type query_type,
                          const void *query, double enough)
{
    float narrow = 0;
    double wide = 0;
    for (uint32_t j = 0; j < points->dimensions && narrow + wide < enough; j++) {
        double from = real_get(query_type, query, j), to = real_get(points->type, point, j);
        if (!(fabs(to) <= (points->type == KNND_F32 ? 1e17F : 1e150)))
            return NAN;
        if (points->type == KNND_F32)
            narrow = fmaf((float)to - (float)from, (float)to - (float)from, narrow);
        else
            wide = fma(to - from, to - from, wide);
    }
    return points->type == KNND_F32 ? narrow : wide;
}

/* Ids ascend, so among equal keys the first to come stays ahead. */
static void offer(struct neighbour *best, size_t k, struct neighbour newcomer)
{
    if (!(newcomer.key < best[k - 1].key))
        return;
    size_t rank = k - 1;
    for (; rank > 0 && newcomer.key < best[rank - 1].key; rank--)
        best[rank] = best[rank - 1];
    best[rank] = newcomer;
}

static bool scan(const struct workload *workload, const struct witnesses *witnesses,
                 struct table *points, struct neighbour *best)
{
    size_t k = workload->options->k, row_size = table_row_size(points), rows = SCAN_ROWS;
    char *block = allocate(SCAN_ROWS, row_size);
    bool ok = true;
    while (rows == SCAN_ROWS && (ok = table_read(points, block, SCAN_ROWS, &rows))) {
        for (size_t i = 0; i < witnesses->answers.rows; i++) {
            const void *query = query_of(workload, witnesses, i);
            for (size_t row = 0; row < rows; row++) {
                double key =
                    key_between(points, block + row * row_size, workload->search->table->type,
                                query, best[i * k + k - 1].key);
                offer(best + i * k, k,
                      (struct neighbour){key, (int64_t)(points->rows_read - rows + row)});
            }
        }
        progress_show(table_progress(points), "checking answers");
    }
    free(block);
    return ok;
}

static bool compare_with_scan(const struct workload *workload, const struct witnesses *witnesses,
                              struct table *points)
{
    struct answers truth =
        answers_allocate(witnesses->answers.rows, workload->options->k, points->type);
    size_t count = truth.rows * workload->options->k;
    struct neighbour *best = allocate(count, sizeof *best);
    for (size_t at = 0; at < count; at++)
        best[at] = (struct neighbour){INFINITY, -1};

    bool ok = scan(workload, witnesses, points, best);
    for (size_t at = 0; at < count; at++) {
        truth.ids[at] = best[at].id;
        /* Rounding a float64 root gives the float32 one. */
        real_set(points->type, truth.distances, at, sqrt(best[at].key));
    }
    ok = ok && compare(workload, witnesses, &truth, "a scan");
    free(best);
    answers_free(&truth);
    return ok;
}

bool audit_by_scan(const struct workload *workload, const struct witnesses *witnesses,
                   const char *path)
{
    const struct table_options reading = {
        .columns = workload->options->points_columns,
        .header = workload->options->points_header,
        .type = workload->search->type,
    };
    struct table *points = table_open(path, &reading);
    bool ok = points != NULL &&
              (points->dimensions == workload->search->table->dimensions ||
               COMPLAIN("%s: it does not have the index's dimensions", points->input.name)) &&
              compare_with_scan(workload, witnesses, points);
    table_close(points);
    return ok;
}
