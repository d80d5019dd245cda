/* A trial of charts. For each number of bins, one batch has a chart of every column, and one of a
 * column inside a box. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "daemon/engine/selftest/fixture.h"
#include "daemon/index/histogram.h"
#include "daemon/index/scan.h"

#define CHARTS 2
#define FENCES 2

struct rig {
    struct fixture *fixture;
    double *edges;    /* of the gauge in hand */
    uint64_t *totals; /* [result]: what the batch should come to */
};

/* ---- Asking ---- */

static uint32_t columns_of(const struct fixture *fixture)
{
    uint32_t all = fixture->points.space.dimensions, most = fixture->test->most_columns;
    return most > 0 ? MIN(all, most) : all;
}

static double any_value(struct fixture *fixture, uint32_t column)
{
    const struct points *points = &fixture->points;
    return points->count == 0
               ? 0
               : scan_value(points, random_below(&fixture->random, points->count), column);
}

static struct scan_range any_range(struct fixture *fixture, uint32_t column)
{
    double one = any_value(fixture, column), other = any_value(fixture, column);
    return (struct scan_range){column, fmin(one, other), fmax(one, other)};
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Even bins from one point to another; or edges that all have points right on them, with or without
 * open ends. Some coincide, as a client's may once they are rounded. */
static void draw_edges(struct fixture *fixture, uint32_t column, uint32_t bins, double *edges)
{
    const struct scan_range range = any_range(fixture, column);
    for (uint32_t i = 0; i <= bins; i++)
        edges[i] = column % 3 == 0 ? range.low + (range.high - range.low) * i / bins
                                   : any_value(fixture, column);
    qsort(edges, bins + 1, sizeof *edges, compare);
    if (column % 3 == 2) {
        edges[0] = -INFINITY;
        edges[bins] = INFINITY;
    }
}

/* Of the first so many columns. */
static void ask(struct rig *rig, uint32_t columns, uint32_t bins, const struct scan_range *ranges,
                uint32_t range_count)
{
    struct fixture *fixture = rig->fixture;
    struct batch *batch = &fixture->slot->batch;
    uint32_t first = batch->used.results, results = columns * (bins + SPARE_RESULTS);
    size_t size = histogram_query_size(&(struct histogram_query){columns, range_count});
    struct histogram_writer writer = {
        .space = &fixture->points.space,
        .query = batch_add(batch, size, 1, results, (struct query_group){.k = results}),
        .edges = batch->edges + first,
    };
    *writer.query = (struct histogram_query){0};
    memset(rig->totals + first, 0, results * sizeof *rig->totals);
    for (uint32_t column = 0; column < columns; column++) {
        draw_edges(fixture, column, bins, rig->edges);
        scan_column(&fixture->points, column, ranges, range_count, rig->edges, bins + 1,
                    rig->totals + first + writer.results + BIN_BELOW);
        histogram_add_bins(&writer, column, rig->edges, bins);
    }
    for (const struct scan_range *range = ranges; range < ranges + range_count; range++)
        histogram_add_filter(&writer, range->column, range->low, range->high);
}

/* ---- Checking ---- */

/* Every column that local memory has room for shares a reading. */
static bool check_trace(const struct fixture *fixture, uint32_t bins, struct error *error)
{
    uint32_t columns = columns_of(fixture);
    uint32_t at_once = fixture->resident->kits[OP_HISTOGRAM].local_results / (bins + SPARE_RESULTS);
    struct trace trace = fixture_trace(fixture, 0);
    return (at_once == 0 ? trace.passes == 0 && trace.spills == columns
                         : trace.passes == howmany(columns, at_once) && trace.spills == 0) ||
           FAIL(error, ERROR_WRONG_ANSWER, "%u bins took %u readings, and %u that spilled", bins,
                trace.passes, trace.spills);
}

static bool try_bins(struct rig *rig, uint32_t bins, struct error *error)
{
    struct fixture *fixture = rig->fixture;
    struct batch *batch = &fixture->slot->batch;
    uint32_t columns = columns_of(fixture);
    const struct scan_range box[FENCES] = {any_range(fixture, columns - 1),
                                           {0, -INFINITY, any_value(fixture, 0)}};
    batch_clear(batch, &histogram_op);
    ask(rig, columns, bins, box, 0);
    ask(rig, 1, bins, box, FENCES);
    if (!fixture_search(fixture, error))
        return false;
    for (uint32_t i = 0; i < batch->used.results; i++) {
        if (batch->totals[i] != rig->totals[i])
            return FAIL(error, ERROR_WRONG_ANSWER,
                        "with %u bins, total %u is %" PRIu64 ", but a scan finds %" PRIu64, bins, i,
                        batch->totals[i], rig->totals[i]);
    }
    return fixture->circuit != NULL || check_trace(fixture, bins, error);
}

bool charts_agree(struct fixture *fixture, struct error *error)
{
    uint32_t columns = columns_of(fixture), most = 1;
    for (const uint32_t *bins = fixture->test->ks; *bins > 0; bins++)
        most = MAX(most, *bins);
    const struct batch_size size = {
        CHARTS, CHARTS, (columns + 1) * (most + SPARE_RESULTS),
        CHARTS * histogram_query_size(&(struct histogram_query){columns, FENCES})};
    struct rig rig = {fixture, calloc(most + 1, sizeof *rig.edges),
                      calloc(size.results, sizeof *rig.totals)};
    bool ok = ((rig.edges != NULL && rig.totals != NULL) || error_no_memory(error)) &&
              fixture_make_room(fixture, size, error) &&
              fixture_equip(fixture, &histogram_op, error);
    for (const uint32_t *bins = fixture->test->ks; ok && *bins > 0; bins++)
        ok = try_bins(&rig, *bins, error);
    free(rig.totals);
    free(rig.edges);
    return ok;
}
