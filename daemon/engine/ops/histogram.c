#include "daemon/engine/ops/histogram.h"

#include <math.h>

#include "daemon/engine/residency/chunk_scan.h"
#include "daemon/index/histogram.h"

/* Finding a value's bin takes up to this many times as long as reading it. */
#define BINNING_WEIGHT 4

/* One reading of the points, for a run of one chart's gauges. */
struct reading {
    cl_uint query, chart_at;
    cl_uint first, last;
    cl_uint first_result, results;
    uint32_t filters;
};

/* A work-group's share is a power of two, and so a subtree, whose values lie close together. */
static struct grid grid_for(const struct grid *usual, size_t handfuls)
{
    struct grid grid = {usual->group, usual->per_group, 0};
    while (grid_groups(&grid, handfuls) > usual->most)
        grid.per_group *= 2;
    return grid;
}

static bool launch(const struct exec *visit, const struct reading *reading, bool spills,
                   cl_uint points)
{
    const struct kit *kit = &visit->kits[OP_HISTOGRAM];
    const struct tree_shape *shape = &visit->resident->shape;
    const cl_mem *arrays = visit->slot->device;
    cl_mem traces = visit->strategy->traced ? arrays[BUF_TRACES] : NULL;
    size_t own_bins = spills ? 1 : reading->results; /* OpenCL has no empty arrays */
    size_t handfuls = STRIPS((size_t)shape->tiles);
    size_t columns = reading->last - reading->first + 1 + reading->filters;
    double handful_size = (double)(columns * BINNING_WEIGHT * STRIP * scalar_size(shape->type));
    struct tool tool = spills ? kit->spill : kit->tour;
    const struct grid grid =
        grid_for(tool.grid, (size_t)fmin((double)handfuls, exec_slice(visit) / handful_size));
    tool.grid = &grid;

    cl_uint groups = (cl_uint)grid_groups(&grid, handfuls);
    bool ok = true;
    for (cl_uint first = 0, count = 0; ok && first < groups; first += count)
        ok = exec_reserve_part(visit, groups - first, grid.per_group * handful_size, &count) &&
             exec_launch(
                 visit, &tool, (size_t)count * grid.per_group,
                 ARGUMENTS(
                     ARGUMENT(visit->resident->parts[TREE_TILES]), ARGUMENT(shape->dimensions),
                     ARGUMENT(points), ARGUMENT(grid.per_group), ARGUMENT(first),
                     ARGUMENT(arrays[BUF_INPUT]), ARGUMENT(reading->chart_at),
                     ARGUMENT(reading->first), ARGUMENT(reading->last), ARGUMENT(arrays[BUF_EDGES]),
                     ARGUMENT(arrays[BUF_OUTPUT]), ARGUMENT(reading->first_result),
                     ARGUMENT(reading->results), LOCAL_MEMORY(own_bins * scalar_size(shape->type)),
                     LOCAL_MEMORY(own_bins * sizeof(cl_uint)), ARGUMENT(traces),
                     ARGUMENT(reading->query), ARGUMENT(visit->resident->parts[TREE_PERIODS])));
    return ok;
}

/* As many gauges at a time as local memory holds. One that is too large for it goes alone. */
static bool read_chart(const struct exec *visit, const struct histogram_query *chart,
                       struct reading reading)
{
    const struct bin_spec *bin_specs = histogram_bin_specs(chart);
    uint32_t room = visit->kits[OP_HISTOGRAM].local_results;
    for (; reading.first < chart->bin_specs; reading.first = reading.last + 1) {
        reading.last = reading.first;
        reading.results = bin_specs[reading.last].results;
        while (reading.last + 1 < chart->bin_specs &&
               reading.results + bin_specs[reading.last + 1].results <= room)
            reading.results += bin_specs[++reading.last].results;
        if (!launch(visit, &reading, reading.results > room, visit->resident->shape.points))
            return false;
        reading.first_result += reading.results;
    }
    return true;
}

static bool read_charts(struct exec *visit)
{
    const struct batch *batch = &visit->slot->batch;
    const uint64_t *words = batch->queries;
    bool ok = true;
    for (cl_uint query = 0, at = 0; ok && query < batch->used.groups; query++) {
        const struct histogram_query *chart = (const struct histogram_query *)(words + at);
        ok = read_chart(visit, chart,
                        (struct reading){.query = query,
                                         .chart_at = at,
                                         .first_result = batch->groups[query].first_result,
                                         .filters = chart->filters});
        at += (cl_uint)(histogram_query_size(chart) / sizeof *words);
    }
    return ok;
}

bool chart_run(struct exec *exec)
{
    return slot_clear_results(exec->slot, exec->resident->shape.type, exec->error) &&
           chunk_scan_all(exec, read_charts) && exec_download(exec);
}
