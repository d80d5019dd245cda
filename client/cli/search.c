#include "client/cli/search.h"

#include <stdlib.h>

#include "client/cli/items.h"
#include "client/cli/load.h"
#include "client/formats/columns.h"
#include "client/formats/console.h"

static bool leave_out_ids(struct table *table, const struct options *options, uint32_t dimensions)
{
    const char *word = options->id_column;
    if (word == NULL || table->width == 0)
        return true;
    /* If the option is for the points' file, the queries may have no ids; and then a number counts
     * only if they have a column to spare. */
    uint32_t column = table->coords.count > dimensions ? columns_find(table, word)
                                                       : columns_find_name(table, word);
    if (options->points == NULL && options->verify == NULL &&
        !columns_require(table, word, &column))
        return false;
    coordinates_exclude(table, column);
    return true;
}

static const char *advice_if_missing(const struct options *options)
{
    if (options->command == BENCH)
        return "every query must be a point";
    return options->self || options->skip_invalid ? NULL : SKIP_ADVICE;
}

static bool choose_coordinates(struct table *table, const knnd_index *index,
                               const struct options *options)
{
    uint32_t dimensions = knnd_index_dimensions(index);
    const char **names = allocate(dimensions, sizeof *names);
    for (uint32_t j = 0; j < dimensions; j++)
        names[j] = knnd_index_column(index, j);
    const struct coordinate_spec spec = {
        .type = knnd_index_metric(index) == KNND_MATCH ? knnd_index_dtype(index) : 0,
        .metric = knnd_index_metric(index),
        .if_missing = advice_if_missing(options),
        .dimensions = dimensions,
        .names = names[dimensions - 1] != NULL ? names : NULL,
        .unit = knnd_index_coordinate_unit(index),
        .distance_unit = unit_name(options->question.unit),
    };
    bool ok = coordinates_resolve(table, &spec);
    free(names);
    return ok;
}

static const char *advice_for(const struct table *table, uint32_t dimensions)
{
    if (table->width == 1 && table->rows == dimensions)
        return "save one query as a row, by reshape(1, -1)";
    if (table->guessed && table->coords.count == dimensions + 1)
        return "--columns chooses them, and --id-column leaves out a column of ids";
    return "--columns chooses them";
}

static bool fit_table(struct table *table, const knnd_index *index, const struct options *options)
{
    uint32_t dimensions = knnd_index_dimensions(index);
    if (!leave_out_ids(table, options, dimensions) || !choose_coordinates(table, index, options))
        return false;
    return table->coords.count == dimensions || dtype_is_textual(table->type) ||
           COMPLAIN("%s: the queries have %u dimensions, but index '%s' has %u; %s",
                    table->input.name, table->coords.count, knnd_index_name(index), dimensions,
                    advice_for(table, dimensions));
}

/* The type may be 0, for any of points. */
static struct table *open_table(const struct options *options, knnd_dtype type)
{
    const struct table_options reading = {
        .hints = options->self ? options->points_hints : options->hints,
        .radii = options->radius_column,
        .kept = options->keep,
        .may_be_blank = true,
    };
    return load_open_as(options->self ? options->points : options->file, reading, type);
}

static bool check_kind(const knnd_index *index, const struct options *options)
{
    const char *name = knnd_index_name(index);
    if (options->ignore_case && !knnd_index_ignores_case(index))
        return COMPLAIN("index '%s' tells letter cases apart; load it with --ignore-case", name);
    if (knnd_index_metric(index) == KNND_MATCH)
        return options->command == MATCH
                   ? items_check(&options->question, index)
                   : COMPLAIN("index '%s' is a match index, which has no distances; use knn match",
                              name);
    return options->command != MATCH ||
           COMPLAIN(
               "index '%s' is a %s index of points; use knn query, or load it with --metric match",
               name, knnd_metric_name(knnd_index_metric(index)));
}

bool search_open(struct search *search, struct server *server, const struct options *options)
{
    *search = (struct search){.question = &options->question, .self = options->self};
    if (options->question.k > knnd_server_max_k(server->client))
        return COMPLAIN("k is %u, above the server's limit of %u", options->question.k,
                        knnd_server_max_k(server->client));

    /* Before a load, so that a mistake here costs no time; unless only the index can say how the
     * file is to be read. */
    bool has_table = !options->self || options->radius_column != NULL || options->keep != NULL;
    bool waits = options->command == MATCH && !options->private_daemon;
    if (has_table && !waits && (search->table = open_table(options, options->dtype)) == NULL)
        return false;

    if ((options->private_daemon && !load_points(server, options)) ||
        !server_ok(server, knnd_info(server->client, options->name, &search->report)))
        return false;

    search->index = knnd_report_index(search->report, 0);
    search->type = knnd_index_dtype(search->index);
    if (!check_kind(search->index, options) ||
        (waits && (search->table = open_table(options, search->type)) == NULL))
        return false;
    search->query = question_query(search->question, search->index);
    if (has_table && !fit_table(search->table, search->index, options))
        return false;
    /* With --points, bench takes the option for those alone. */
    knnd_query_set_skip_invalid(search->query,
                                has_table && options->command != BENCH &&
                                    (options->skip_invalid || table_withholds(search->table)));
    return true;
}

void search_close(struct search *search)
{
    knnd_query_free(search->query);
    knnd_report_free(search->report);
    table_close(search->table);
}
