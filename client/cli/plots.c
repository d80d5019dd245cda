/* knn histogram: counts an index's points by their values in some columns. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/histogram.h"
#include "client/cli/load.h"
#include "client/cli/output.h"
#include "client/formats/columns.h"

#define USUAL_BINS 20

struct plot {
    struct edges edges;
    uint64_t *tallies; /* as question.h defines them */
};

struct census {
    const struct options *options;
    knnd_report *report;
    const knnd_index *index;
    char title[256];
    struct table names; /* of the index's columns, so that they are chosen as a file's are */
    struct column_list chosen;
    struct plot *plots;         /* of each of those */
    const struct bound **where; /* by column, or NULL */
    size_t bins;                /* of all plots */
    knnd_histogram *histogram;
};

static const char *name_of(const struct census *census, uint32_t column)
{
    return census->names.columns[column].name;
}

/* ---- Columns ---- */

static void name_columns(struct census *census)
{
    struct table *names = &census->names;
    snprintf(census->title, sizeof census->title, "index '%s'", knnd_index_name(census->index));
    names->input.name = census->options->private_daemon ? census->options->points : census->title;
    names->width = knnd_index_dimensions(census->index);
    names->columns = allocate(names->width, sizeof *names->columns);
    for (uint32_t column = 0; column < names->width; column++) {
        const char *name = knnd_index_column(census->index, column);
        char number[16];
        snprintf(number, sizeof number, "%u", column);
        names->columns[column].name = must(strdup(name != NULL && *name != '\0' ? name : number));
        text_make_plain(names->columns[column].name);
    }
}

static bool choose_columns(struct census *census)
{
    const struct bins *bins = &census->options->bins;
    struct column_list *chosen = &census->chosen;
    for (size_t i = 0; i < bins->column_count; i++) {
        if (!columns_add_list(&census->names, bins->columns[i], chosen))
            return false;
    }
    for (uint32_t column = 0; bins->column_count == 0 && column < census->names.width; column++)
        columns_add(chosen, column);
    for (uint32_t i = 0; i < chosen->count; i++) {
        for (uint32_t earlier = 0; earlier < i; earlier++) {
            if (chosen->columns[earlier] == chosen->columns[i])
                return COMPLAIN("--column has %s twice", name_of(census, chosen->columns[i]));
        }
    }
    return bins->binning_count <= 1 || bins->binning_count == chosen->count ||
           COMPLAIN("give --edges or --bins once for all %u columns, or once for each, and not %zu "
                    "times",
                    chosen->count, bins->binning_count);
}

static bool add_bound(struct census *census, const struct bound *bound)
{
    char *word = must(strndup(bound->text, bound->name_length));
    uint32_t column;
    bool is_known = columns_require(&census->names, word, &column);
    free(word);
    if (!is_known)
        return false;
    if (census->where[column] != NULL)
        return COMPLAIN("--where has %s twice", name_of(census, column));
    census->where[column] = bound;
    knnd_histogram_add_where(census->histogram, column, bound->low, bound->high);
    return true;
}

/* ---- Bins ---- */

/* From the column's least value to its greatest, or as far as --where lets them be counted. */
static bool follow_data(const struct census *census, uint32_t column, uint32_t bins,
                        struct edges *edges)
{
    const double *lowest = knnd_index_lowest(census->index);
    const double *highest = knnd_index_highest(census->index);
    knnd_dtype type = knnd_index_dtype(census->index);
    bool logarithmic = census->options->log;
    if (lowest == NULL || highest == NULL) { /* there is nothing to count, or it will be refused */
        *edges = edges_across(type, logarithmic, logarithmic + 1, false, bins, logarithmic);
        return true;
    }

    const struct bound *bound = census->where[column];
    double low = lowest[column], high = highest[column];
    bool holds_high = true;
    if (bound != NULL && real_round(type, bound->low) <= high)
        low = MAX(low, real_round(type, bound->low));
    if (bound != NULL && real_round(type, bound->high) > low) {
        holds_high = high < real_round(type, bound->high);
        high = MIN(high, real_round(type, bound->high));
    }
    if (logarithmic && low <= 0)
        return COMPLAIN("--log needs values above 0, but column %s starts at %g; --bins LOW:HIGH:N "
                        "gives another start",
                        name_of(census, column), low);
    *edges = edges_across(type, low, high, holds_high, bins, logarithmic);
    return true;
}

static bool add_plot(struct census *census, uint32_t nth)
{
    static const struct binning usual = {.range.bins = USUAL_BINS, .follows_data = true};
    const struct bins *bins = &census->options->bins;
    const struct binning *binning =
        bins->binning_count == 0 ? &usual : &bins->binnings[bins->binning_count > 1 ? nth : 0];
    uint32_t column = census->chosen.columns[nth];
    struct plot *plot = &census->plots[nth];
    struct edges *edges = &plot->edges;
    if (!binning->follows_data)
        *edges = edges_copy(&binning->edges);
    else if (!follow_data(census, column, binning->range.bins, edges))
        return false;
    census->bins += edges->count - 1;
    if (census->bins > MOST_BINS)
        return COMPLAIN("the bins of all columns are above the limit of %d", MOST_BINS);

    plot->tallies = allocate(edges->count + 1, sizeof *plot->tallies);
    knnd_histogram_add_column(census->histogram, column, edges->values, (uint32_t)edges->count - 1,
                              plot->tallies + 1, plot->tallies, plot->tallies + edges->count);
    return true;
}

static bool ask(struct census *census)
{
    const struct bins *bins = &census->options->bins;
    census->index = knnd_report_index(census->report, 0);
    census->histogram = must(knnd_histogram_new(knnd_index_name(census->index)));
    knnd_histogram_set_generation(census->histogram, knnd_index_generation(census->index));
    name_columns(census);
    if (!choose_columns(census))
        return false;

    census->where = allocate(census->names.width, sizeof(struct bound *));
    census->plots = allocate(census->chosen.count, sizeof *census->plots);
    bool ok = true;
    for (size_t i = 0; ok && i < bins->bound_count; i++)
        ok = add_bound(census, &bins->bounds[i]);
    for (uint32_t i = 0; ok && i < census->chosen.count; i++)
        ok = add_plot(census, i);
    return ok;
}

/* ---- Results ---- */

static void write_plots(const struct census *census, FILE *file)
{
    progress_clear();
    fputs("column,low,high,count\n", file);
    struct passthrough cell = {0};
    for (uint32_t i = 0; i < census->chosen.count; i++) {
        passthrough_clear(&cell);
        passthrough_add_text(&cell, name_of(census, census->chosen.columns[i]));
        buffer_add(&cell.text, ",", 1);
        /* A kept cell starts with its comma. */
        histogram_write(file, cell.text.bytes + 1, &census->plots[i].edges,
                        census->plots[i].tallies);
    }
    passthrough_free(&cell);
}

static void show_plots(const struct census *census)
{
    for (uint32_t i = 0; i < census->chosen.count; i++) {
        const struct plot *plot = &census->plots[i];
        const char *name = name_of(census, census->chosen.columns[i]);
        uint64_t below = plot->tallies[0], above = plot->tallies[plot->edges.count];
        histogram_draw(name, &plot->edges, plot->tallies);
        if (below > 0 || above > 0)
            say("column %s, outside the bins: %" PRIu64 " below, %" PRIu64 " above", name, below,
                above);
    }
}

static void clear(struct census *census)
{
    for (uint32_t i = 0; census->plots != NULL && i < census->chosen.count; i++) {
        free(census->plots[i].edges.values);
        free(census->plots[i].tallies);
    }
    for (uint32_t column = 0; column < census->names.width; column++)
        free(census->names.columns[column].name);
    free(census->names.columns);
    free(census->chosen.columns);
    free(census->plots);
    free(census->where);
    knnd_histogram_free(census->histogram);
    knnd_report_free(census->report);
}

bool command_histogram(struct server *server, const struct options *options)
{
    struct output output;
    struct census census = {.options = options};
    bool ok = output_open(&output, options->output) &&
              (!options->private_daemon || load_points(server, options)) &&
              server_ok(server, knnd_info(server->client, options->name, &census.report)) &&
              ask(&census) &&
              server_ok(server, knnd_fill_histogram(server->client, census.histogram));
    if (ok)
        write_plots(&census, output.file);
    ok = ok && output_finish(&output) && output_publish(&output);
    if (ok)
        show_plots(&census);
    output_close(&output);
    clear(&census);
    return ok;
}
