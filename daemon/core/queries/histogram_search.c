/* Histograms of an index's columns. They go to the device as one chart, in one trip. */
#include <string.h>

#include "daemon/core/queries/question.h"
#include "daemon/index/histogram.h"

/* More than a Tally's size beyond its counts. */
#define TALLY_ENVELOPE 32

struct columns {
    struct search search;
    struct histogram_writer writer;
    /* Room to make the reply in, for each gauge. */
    Knnd__Tally *tallies, **listed;
};

static struct columns *columns_of(struct search *search)
{
    return CONTAINER_OF(search, struct columns, search);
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

static uint32_t count_bins(const Knnd__Bins *bins)
{
    return (uint32_t)(edges_count(&bins->edges) - 1);
}

/* Sets how many there are in all. */
static bool check_bins(const struct index *index, const Knnd__Histogram *asked, size_t *total,
                       struct error *error)
{
    bool taken[MAX_DIMENSIONS] = {false};
    *total = 0;
    for (size_t i = 0; i < asked->n_bins; i++) {
        const Knnd__Bins *bins = asked->bins[i];
        if (!check_column(index, bins->column, taken, "bins", error))
            return false;
        if (!edges_check(&bins->edges, error)) {
            error_wrap(error, "column %u", bins->column);
            return false;
        }
        *total += count_bins(bins);
    }
    if (*total > MAX_BINS)
        return FAIL(error, ERROR_LIMIT, "there are %zu bins in all, above the limit of %d", *total,
                    MAX_BINS);
    return *total > 0 || FAIL(error, ERROR_INVALID, "the histogram has no bins");
}

static bool check_ranges(const struct index *index, const Knnd__Histogram *asked,
                         struct error *error)
{
    bool taken[MAX_DIMENSIONS] = {false};
    for (size_t i = 0; i < asked->n_where; i++) {
        const Knnd__Range *range = asked->where[i];
        if (!check_column(index, range->column, taken, "a range", error))
            return false;
        if (!(range->low < range->high))
            return FAIL(error, ERROR_INVALID,
                        "column %u: a range's low must be below its high, but they are %g and %g",
                        range->column, range->low, range->high);
    }
    return true;
}

/* ---- The question ---- */

static bool make_room(struct columns *self, const Knnd__Histogram *asked, size_t results,
                      struct error *error)
{
    struct search *search = &self->search;
    size_t bin_specs = asked->n_bins;
    search->item.element_size = histogram_query_size(
        &(struct histogram_query){(uint32_t)bin_specs, (uint32_t)asked->n_where});
    if (!search_allocate(search,
                         results * sizeof(uint64_t) + search->item.element_size +
                             bin_specs * (sizeof(Knnd__Tally) + sizeof(Knnd__Tally *)),
                         error))
        return false;
    self->writer.edges = search->extra;
    self->writer.query = (struct histogram_query *)(self->writer.edges + results);
    self->tallies = (Knnd__Tally *)((char *)self->writer.query + search->item.element_size);
    self->listed = (Knnd__Tally **)(self->tallies + bin_specs);
    *self->writer.query = (struct histogram_query){0};
    return true;
}

static bool start(struct search *search, const Knnd__Request *request, struct error *error)
{
    struct columns *self = columns_of(search);
    const Knnd__Histogram *asked = request->histogram;
    const struct index *index = search->item.index;
    const struct space *space = &index->data.space;
    if (!space_keeps_columns(space))
        return FAIL(error, ERROR_INVALID,
                    "index '%s' is a %s index, which keeps directions and not its columns' values: "
                    "load them with another metric for a histogram",
                    index->name, metric_name(space->metric));
    size_t bins;
    if (!check_bins(index, asked, &bins, error) || !check_ranges(index, asked, error) ||
        !make_room(self, asked, bins + asked->n_bins * SPARE_RESULTS, error))
        return false;

    self->writer.space = space;
    for (size_t i = 0; i < asked->n_bins; i++)
        histogram_add_bins(&self->writer, asked->bins[i]->column, asked->bins[i]->edges.data,
                           count_bins(asked->bins[i]));
    for (size_t i = 0; i < asked->n_where; i++)
        histogram_add_filter(&self->writer, asked->where[i]->column, asked->where[i]->low,
                             asked->where[i]->high);
    search->task.work = bins;
    search->item.op = &histogram_op;
    search->item.group.k = self->writer.results;
    search->item.group.max_key =
        asked->n_bins + asked->n_where; /* its pace goes by what it reads */
    return true;
}

static size_t plan(struct search *search)
{
    const struct histogram_writer *writer = &columns_of(search)->writer;
    search->item.queries = 1;
    return writer->results * sizeof(uint64_t) + (size_t)writer->query->bin_specs * TALLY_ENVELOPE;
}

static void fill(struct search *search, struct batch *batch)
{
    const struct histogram_writer *writer = &columns_of(search)->writer;
    const struct work_item *item = &search->item;
    memcpy(item->slice.coordinates, writer->query, item->element_size);
    memcpy(batch->edges + item->slice.first_result, writer->edges,
           writer->results * sizeof *writer->edges);
}

static void answer(struct search *search, struct batch *batch, struct scratch *scratch)
{
    (void)scratch;
    struct columns *self = columns_of(search);
    const struct histogram_query *chart = self->writer.query;
    uint64_t *totals = batch->totals + search->item.slice.first_result;
    for (uint32_t i = 0; i < chart->bin_specs; i++) {
        uint32_t results = histogram_bin_specs(chart)[i].results;
        Knnd__Tally *column = self->listed[i] = &self->tallies[i];
        knnd__tally__init(column);
        column->below = totals[BIN_BELOW];
        column->counts = array_of(totals + FIRST_BIN, results - SPARE_RESULTS, sizeof *totals);
        column->above = totals[results - 1];
        totals += results;
    }

    Knnd__Tallies body = KNND__TALLIES__INIT;
    body.generation = search->item.index->data.generation;
    body.n_tallies = chart->bin_specs;
    body.tallies = self->listed;
    search->answered = 1;
    search_pack(search, KNND__REPLY__BODY_TALLIES, &body);
}

const struct query_handler histogram_question = {
    .size = sizeof(struct columns),
    .start = start,
    .plan = plan,
    .fill = fill,
    .answer = answer,
};
