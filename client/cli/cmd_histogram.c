/* knn histogram: counts an index's points by their values in some columns. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/histogram.h"
#include "client/cli/output.h"
#include "client/formats/columns.h"

#define DEFAULT_BINS 20

struct column_histogram {
    struct edges edges;
    bool owns_edges;
    uint64_t *tallies; /* as histogram.h defines them */
};

struct histogram_job {
    const struct options *options;
    knnd_report *report;
    const knnd_index *index;
    char title[256];
    struct table names; /* of the index's columns, so that they are chosen as a file's are */
    struct column_list chosen;
    struct column_histogram *histograms; /* of each chosen column */
    const struct where_range **where;    /* by column, or NULL */
    size_t bins;                         /* of all the histograms */
    knnd_histogram *histogram;
};

static const char *name_of(const struct histogram_job *job, uint32_t column)
{
    return job->names.columns[column].name;
}

/* ---- Columns ---- */

static void name_columns(struct histogram_job *job)
{
    struct table *names = &job->names;
    snprintf(job->title, sizeof job->title, "index '%s'", knnd_index_name(job->index));
    names->input.name = job->options->private_daemon ? job->options->points : job->title;
    names->width = knnd_index_dimensions(job->index);
    names->columns = allocate(names->width, sizeof *names->columns);
    for (uint32_t column = 0; column < names->width; column++) {
        const char *name = knnd_index_column(job->index, column);
        char number[16];
        snprintf(number, sizeof number, "%u", column);
        names->columns[column].name = must(strdup(name != NULL && *name != '\0' ? name : number));
        text_make_plain(names->columns[column].name);
    }
}

static bool choose_columns(struct histogram_job *job)
{
    const struct bins *bins = &job->options->bins;
    struct column_list *chosen = &job->chosen;
    for (size_t i = 0; i < bins->column_count; i++) {
        if (!columns_add_list(&job->names, bins->columns[i], chosen))
            return false;
    }
    for (uint32_t column = 0; bins->column_count == 0 && column < job->names.width; column++)
        columns_add(chosen, column);
    for (uint32_t i = 0; i < chosen->count; i++) {
        for (uint32_t earlier = 0; earlier < i; earlier++) {
            if (chosen->columns[earlier] == chosen->columns[i])
                return COMPLAIN("--column has %s twice", name_of(job, chosen->columns[i]));
        }
    }
    return bins->binning_count <= 1 || bins->binning_count == chosen->count ||
           COMPLAIN("give --edges or --bins once for all %u columns, or once for each, and not %zu "
                    "times",
                    chosen->count, bins->binning_count);
}

static bool add_where(struct histogram_job *job, const struct where_range *range)
{
    char *word = must(strndup(range->text, range->name_length));
    uint32_t column;
    bool is_known = columns_require(&job->names, word, &column);
    free(word);
    if (!is_known)
        return false;
    if (job->where[column] != NULL)
        return COMPLAIN("--where has %s twice", name_of(job, column));
    job->where[column] = range;
    knnd_histogram_add_where(job->histogram, column, range->low, range->high);
    return true;
}

/* ---- Bins ---- */

/* Makes edges from the column's least value to its greatest, within any range of --where. */
static bool follow_data(const struct histogram_job *job, uint32_t column, uint32_t bins,
                        struct edges *edges)
{
    const double *lowest = knnd_index_lowest(job->index);
    const double *highest = knnd_index_highest(job->index);
    knnd_dtype type = knnd_index_dtype(job->index);
    bool logarithmic = job->options->log;
    if (lowest == NULL || highest == NULL) { /* there is nothing to count, or it will be refused */
        *edges = edges_across(type, logarithmic, logarithmic + 1, false, bins, logarithmic);
        return true;
    }

    const struct where_range *range = job->where[column];
    double low = lowest[column], high = highest[column];
    bool holds_high = true;
    if (range != NULL && real_round(type, range->low) <= high)
        low = MAX(low, real_round(type, range->low));
    if (range != NULL && real_round(type, range->high) > low) {
        holds_high = high < real_round(type, range->high);
        high = MIN(high, real_round(type, range->high));
    }
    if (logarithmic && low <= 0)
        return COMPLAIN("--log needs values above 0, but column %s starts at %g; --bins LOW:HIGH:N "
                        "gives another start",
                        name_of(job, column), low);
    *edges = edges_across(type, low, high, holds_high, bins, logarithmic);
    return true;
}

static bool add_histogram(struct histogram_job *job, uint32_t nth)
{
    static const struct binning usual = {.range.bins = DEFAULT_BINS, .follows_data = true};
    const struct bins *bins = &job->options->bins;
    const struct binning *binning =
        bins->binning_count == 0 ? &usual : &bins->binnings[bins->binning_count > 1 ? nth : 0];
    uint32_t column = job->chosen.columns[nth];
    struct column_histogram *histogram = &job->histograms[nth];
    struct edges *edges = &histogram->edges;
    *edges = binning->edges;
    histogram->owns_edges = binning->follows_data;
    if (binning->follows_data && !follow_data(job, column, binning->range.bins, edges))
        return false;
    job->bins += edges->count - 1;
    if (job->bins > MAX_BINS)
        return COMPLAIN("the bins of all columns are above the limit of %d", MAX_BINS);

    histogram->tallies = allocate(edges->count + 1, sizeof *histogram->tallies);
    knnd_histogram_add_column(job->histogram, column, edges->values, (uint32_t)edges->count - 1,
                              histogram->tallies + 1, histogram->tallies,
                              histogram->tallies + edges->count);
    return true;
}

static bool ask(struct histogram_job *job)
{
    const struct bins *bins = &job->options->bins;
    job->index = knnd_report_index(job->report, 0);
    job->histogram = must(knnd_histogram_new(knnd_index_name(job->index)));
    knnd_histogram_set_generation(job->histogram, knnd_index_generation(job->index));
    name_columns(job);
    if (!choose_columns(job))
        return false;

    job->where = allocate(job->names.width, sizeof(struct where_range *));
    job->histograms = allocate(job->chosen.count, sizeof *job->histograms);
    bool ok = true;
    for (size_t i = 0; ok && i < bins->where_count; i++)
        ok = add_where(job, &bins->wheres[i]);
    for (uint32_t i = 0; ok && i < job->chosen.count; i++)
        ok = add_histogram(job, i);
    return ok;
}

/* ---- Results ---- */

static void write_histograms(const struct histogram_job *job, FILE *file)
{
    progress_clear();
    fputs("column,low,high,count\n", file);
    for (uint32_t i = 0; i < job->chosen.count; i++) {
        struct buffer prefix = {0};
        cell_write_text(&prefix, name_of(job, job->chosen.columns[i]));
        buffer_add(&prefix, ",", 1);
        /* The first cell of a line has no comma before it. */
        histogram_write(file, prefix.bytes + 1, &job->histograms[i].edges,
                        job->histograms[i].tallies);
        free(prefix.bytes);
    }
}

static void draw_histograms(const struct histogram_job *job)
{
    for (uint32_t i = 0; i < job->chosen.count; i++) {
        const struct column_histogram *histogram = &job->histograms[i];
        const char *name = name_of(job, job->chosen.columns[i]);
        uint64_t below = histogram->tallies[0], above = histogram->tallies[histogram->edges.count];
        histogram_draw(name, &histogram->edges, histogram->tallies);
        if (below > 0 || above > 0)
            say("column %s, outside the bins: %" PRIu64 " below, %" PRIu64 " above", name, below,
                above);
    }
}

static void clear(struct histogram_job *job)
{
    for (uint32_t i = 0; job->histograms != NULL && i < job->chosen.count; i++) {
        if (job->histograms[i].owns_edges)
            free(job->histograms[i].edges.values);
        free(job->histograms[i].tallies);
    }
    for (uint32_t column = 0; column < job->names.width; column++)
        free(job->names.columns[column].name);
    free(job->names.columns);
    free(job->chosen.columns);
    free(job->histograms);
    free(job->where);
    knnd_histogram_free(job->histogram);
    knnd_report_free(job->report);
}

bool command_histogram(struct server_conn *server, const struct options *options)
{
    struct output_file output;
    struct histogram_job job = {.options = options};
    bool ok = output_open(&output, options->output) &&
              (!options->private_daemon || command_load(server, options)) &&
              server_ok(server, knnd_info(server->client, options->name, &job.report)) &&
              ask(&job) && server_ok(server, knnd_fill_histogram(server->client, job.histogram));
    if (ok)
        write_histograms(&job, output.file);
    ok = ok && output_finish(&output) && output_publish(&output);
    if (ok)
        draw_histograms(&job);
    output_close(&output);
    clear(&job);
    return ok;
}
