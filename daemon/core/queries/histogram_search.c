/* Histograms of an index's columns. All go to the device as one query, in one step. */
#include <string.h>

#include "daemon/core/queries/search.h"
#include "daemon/index/histogram.h"

struct histogram_search {
    struct search search;
    struct histogram_writer writer;
    struct bin_counts *columns; /* room for the result's */
};

static uint32_t count_bins(const struct column_bins *bins)
{
    return (uint32_t)(count_edges(bins->edges) - 1);
}

/* ---- Checking ---- */

static bool check_column(const struct index *index, uint32_t column, bool taken[MAX_DIMENSIONS],
                         const char *what, struct error *error)
{
    uint32_t columns = index->data.space.dimensions;
    if (column >= columns)
        return FAIL(error, ERROR_INVALID, "index '%s' has columns 0 to %u, so not column %u",
                    index->name, columns - 1, column);
    if (taken[column])
        return FAIL(error, ERROR_INVALID, "column %u is given %s twice", column, what);
    return taken[column] = true;
}

/* Sets `total` to the number of bins in all columns. */
static bool check_bins(const struct index *index, const struct histogram_spec *spec, size_t *total,
                       struct error *error)
{
    bool taken[MAX_DIMENSIONS] = {false};
    *total = 0;
    for (size_t i = 0; i < spec->bins_count; i++) {
        const struct column_bins *bins = &spec->bins[i];
        if (!check_column(index, bins->column, taken, "bins", error))
            return false;
        if (!check_edges(bins->edges, error))
            return FAIL_IN(error, "column %u", bins->column);
        *total += count_bins(bins);
    }
    if (*total > MAX_BINS)
        return FAIL(error, ERROR_LIMIT, "there are %zu bins in all, above the limit of %d", *total,
                    MAX_BINS);
    return *total > 0 || FAIL(error, ERROR_INVALID, "the histogram has no bins");
}

static bool check_ranges(const struct index *index, const struct histogram_spec *spec,
                         struct error *error)
{
    bool taken[MAX_DIMENSIONS] = {false};
    for (size_t i = 0; i < spec->range_count; i++) {
        const struct column_range *range = &spec->ranges[i];
        if (!check_column(index, range->column, taken, "a range", error))
            return false;
        if (!(range->low < range->high))
            return FAIL(error, ERROR_INVALID,
                        "column %u: a range's low must be below its high, but they are %g and %g",
                        range->column, range->low, range->high);
    }
    return true;
}

/* ---- The handler ---- */

/* Writes the device's form of the spec, which has been checked. */
static bool write_query(struct histogram_search *self, const struct histogram_spec *spec,
                        size_t bins, struct error *error)
{
    struct search *search = &self->search;
    struct histogram_writer *writer = &self->writer;
    size_t results = bins + spec->bins_count * SPARE_RESULTS;
    search->item.element_size = histogram_query_size(
        &(struct histogram_query){(uint32_t)spec->bins_count, (uint32_t)spec->range_count});
    if (!search_allocate(search,
                         spec->bins_count * sizeof *self->columns + results * sizeof(uint64_t) +
                             search->item.element_size,
                         error))
        return false;

    self->columns = search->extra;
    writer->space = &search->item.index->data.space;
    writer->edges = (uint64_t *)(self->columns + spec->bins_count);
    writer->query = (struct histogram_query *)(writer->edges + results);
    *writer->query = (struct histogram_query){0};
    for (size_t i = 0; i < spec->bins_count; i++)
        histogram_add_bins(writer, spec->bins[i].column, spec->bins[i].edges.data,
                           count_bins(&spec->bins[i]));
    for (size_t i = 0; i < spec->range_count; i++)
        histogram_add_filter(writer, spec->ranges[i].column, spec->ranges[i].low,
                             spec->ranges[i].high);
    return true;
}

static bool start(struct search *search, const void *any_spec, struct error *error)
{
    struct histogram_search *self = (struct histogram_search *)search;
    const struct histogram_spec *spec = any_spec;
    const struct index *index = search->item.index;
    if (!space_keeps_columns(&index->data.space))
        return FAIL(error, ERROR_INVALID,
                    "index '%s' is a %s index, which keeps directions and not its columns' values: "
                    "load them with another metric for a histogram",
                    index->name, metric_name(index->data.space.metric));
    size_t bins;
    if (!check_bins(index, spec, &bins, error) || !check_ranges(index, spec, error) ||
        !write_query(self, spec, bins, error))
        return false;

    search->count = 1;
    search->task.work = bins;
    search->item.op = &histogram_op;
    search->item.group.k = self->writer.results;
    /* The op does not read this. It keys the batcher's estimate by the columns that are read. */
    search->item.group.max_key = spec->bins_count + spec->range_count;
    return true;
}

static size_t plan(struct search *search)
{
    const struct histogram_writer *writer = &((struct histogram_search *)search)->writer;
    search->item.queries = 1;
    return writer->results * sizeof(uint64_t) +
           writer->query->bin_specs * sizeof(struct bin_counts);
}

static void fill(struct search *search, struct batch *batch)
{
    const struct histogram_writer *writer = &((struct histogram_search *)search)->writer;
    const struct work_item *item = &search->item;
    memcpy(item->slice.input, writer->query, item->element_size);
    memcpy(batch->edges + item->slice.first_result, writer->edges,
           writer->results * sizeof *writer->edges);
}

static void answer(struct search *search, struct batch *batch, void *scratch)
{
    (void)scratch;
    struct histogram_search *self = (struct histogram_search *)search;
    const struct histogram_query *query = self->writer.query;
    const uint64_t *totals = batch->totals + search->item.slice.first_result;
    for (uint32_t i = 0; i < query->bin_specs; i++) {
        uint32_t results = histogram_bin_specs(query)[i].results;
        self->columns[i] = (struct bin_counts){
            .counts = bytes_of(totals + FIRST_BIN, results - SPARE_RESULTS, sizeof *totals),
            .below = totals[BIN_BELOW],
            .above = totals[results - 1],
        };
        totals += results;
    }
    search->answered = 1;
    search_reply(search, &(struct histogram_result){search->item.index->data.generation,
                                                    query->bin_specs, self->columns});
}

const struct query_handler histogram_handler = {
    .kind = &kdtree_kind,
    .size = sizeof(struct histogram_search),
    .start = start,
    .plan = plan,
    .fill = fill,
    .answer = answer,
};
