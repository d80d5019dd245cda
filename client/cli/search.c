#include "client/cli/search.h"

#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/commands.h"
#include "client/formats/columns.h"
#include "client/formats/console.h"

knnd_query *question_query(const struct question *question, const knnd_index *index)
{
    knnd_query *query = must(knnd_query_new(knnd_index_name(index)));
    knnd_query_set_generation(query, knnd_index_generation(index));
    knnd_query_set_unit(query, question->unit);
    knnd_query_set_row_numbers(query, question->row_numbers);
    knnd_query_set_candidates(query, question->candidates);
    if (question->k > 0) {
        knnd_query_set_k(query, question->k);
        knnd_query_set_max_distance(query, question->reach);
    } else if (question->kind == PAIRS) {
        knnd_query_set_edges(query, question->edges.values, (uint32_t)question->edges.count - 1);
    } else {
        knnd_query_set_radius(query, question->reach);
    }
    return query;
}

/* ---- Answers ---- */

/* Takes the block's next `size` bytes. Without a block it only counts them. */
static void *carve(char *block, size_t *used, size_t size)
{
    *used += size;
    return block != NULL && size > 0 ? block + *used - size : NULL;
}

size_t answers_place(struct answers *answers, const struct question *question, knnd_dtype type,
                     size_t rows, void *block)
{
    enum question_kind kind = question->kind;
    *answers = (struct answers){.rows = rows};
    rows = roundup(rows, 2); /* which keeps every array aligned */
    size_t neighbours = kind == NEAREST ? rows * question->k : 0;
    size_t matches = kind == MATCHES ? rows * question->k : 0;
    size_t ids = question->with_ids ? neighbours + matches : 0;
    size_t distances = kind == KTH ? rows : question->with_distances ? neighbours : 0;
    size_t counts = kind == NEAREST || kind == COUNTS || kind == MATCHES ? rows : 0;
    size_t edits = type == KNND_TEXT ? matches : 0, used = 0;
    answers->tallies = carve(block, &used, question_tallies(question) * sizeof(uint64_t));
    answers->ids = carve(block, &used, ids * sizeof(int64_t));
    answers->distances = carve(block, &used, distances * real_size(type));
    answers->counts = carve(block, &used, counts * sizeof(uint32_t));
    answers->scores = carve(block, &used, matches * sizeof(uint32_t));
    answers->edits = carve(block, &used, edits * sizeof(uint32_t));
    answers->exact = carve(block, &used, roundup(edits * sizeof(bool), sizeof(uint64_t)));
    return used;
}

size_t answers_size(const struct question *question, knnd_dtype type, size_t rows)
{
    return answers_place(&(struct answers){0}, question, type, rows, NULL);
}

void answers_attach(const struct answers *answers, const struct question *question, knnd_dtype type,
                    knnd_query *query)
{
    uint64_t *tallies = answers->tallies;
    if (question->kind == PAIRS)
        knnd_query_set_pairs_output(query, tallies + 1, tallies, tallies + question->edges.count);
    else if (question->kind == KTH)
        knnd_query_set_kth_output(query, type, answers->distances);
    else if (question->kind == MATCHES)
        knnd_query_set_match_output(query, answers->ids, answers->scores, answers->counts);
    else if (question->kind != LISTS)
        knnd_query_set_output(query, answers->ids, type, answers->distances, answers->counts);
    knnd_query_set_edits_output(query, answers->edits, answers->exact);
}

/* ---- Matches ---- */

static bool check_column_values(const struct column_values *list, const char *option,
                                const knnd_index *index)
{
    const char *name = knnd_index_name(index);
    if (list->count > 0 && knnd_index_dtype(index) != KNND_I64)
        return COMPLAIN("%s is for integers, but index '%s' holds %s", option, name,
                        knnd_dtype_name(knnd_index_dtype(index)));
    return list->count <= 1 || list->count == knnd_index_dimensions(index) ||
           COMPLAIN("%s has %zu values, but index '%s' has %u columns", option, list->count, name,
                    knnd_index_dimensions(index));
}

static bool check_match_options(const struct question *question, const knnd_index *index)
{
    if (question->candidates > 0 && knnd_index_dtype(index) != KNND_TEXT)
        return COMPLAIN("--candidates is for an index that was loaded with --dtype text");
    return check_column_values(&question->tolerances, "--tolerance", index) &&
           check_column_values(&question->weights, "--weights", index);
}

static uint64_t value_for_column(const struct column_values *list, uint32_t column,
                                 uint64_t otherwise)
{
    return list->count > 0 ? list->values[column % list->count] : otherwise;
}

static knnd_item item_around(const struct question *question, uint32_t column, int64_t value)
{
    uint64_t tolerance = value_for_column(&question->tolerances, column, 0);
    knnd_item item = {.column = column,
                      .weight = (uint32_t)value_for_column(&question->weights, column, 1)};
    if (__builtin_sub_overflow(value, tolerance, &item.low))
        item.low = INT64_MIN;
    if (__builtin_add_overflow(value, tolerance, &item.high))
        item.high = INT64_MAX;
    return item;
}

void items_attach(struct buffer *items, const struct question *question, const int64_t *values,
                  size_t rows, uint32_t columns, knnd_query *query)
{
    size_t size = rows * columns * sizeof(knnd_item) + (rows + 1) * sizeof(uint64_t);
    knnd_item *each = (void *)buffer_reserve(items, size);
    uint64_t *starts = (void *)(each + rows * columns);
    for (size_t at = 0; at < rows * columns; at++)
        each[at] = item_around(question, (uint32_t)(at % columns), values[at]);
    for (size_t row = 0; row <= rows; row++)
        starts[row] = row * columns;
    knnd_query_set_items(query, each, starts, rows);
}

/* ---- Opening ---- */

static bool leave_out_ids(struct table *table, const struct options *options, uint32_t dimensions)
{
    const char *word = options->id_column;
    if (word == NULL || table->width == 0)
        return true;
    /* --id-column may be for the points' file alone, so a column's number counts for the queries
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

/* Opens the queries. A type of 0 is either type of real. */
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
                   ? check_match_options(&options->question, index)
                   : COMPLAIN("index '%s' is a match index, which has no distances; use knn match",
                              name);
    return options->command != MATCH ||
           COMPLAIN(
               "index '%s' is a %s index of points; use knn query, or load it with --metric match",
               name, knnd_metric_name(knnd_index_metric(index)));
}

bool search_open(struct search_job *search, struct server_conn *server,
                 const struct options *options)
{
    *search = (struct search_job){.question = &options->question, .self = options->self};
    if (options->question.k > knnd_server_max_k(server->client))
        return COMPLAIN("k is %u, above the server's limit of %u", options->question.k,
                        knnd_server_max_k(server->client));

    /* The queries are opened before any load, so that a mistake costs no time, unless only the
     * index can say how to read them. */
    bool has_table = !options->self || options->radius_column != NULL || options->keep != NULL;
    bool waits = options->command == MATCH && !options->private_daemon;
    if (has_table && !waits && (search->table = open_table(options, options->dtype)) == NULL)
        return false;

    if ((options->private_daemon && !command_load(server, options)) ||
        !server_ok(server, knnd_info(server->client, options->name, &search->report)))
        return false;

    search->index = knnd_report_index(search->report, 0);
    search->type = knnd_index_dtype(search->index);
    server->has_bad_option =
        !question_check_signs(search->question, knnd_index_metric(search->index));
    if (server->has_bad_option || !check_kind(search->index, options) ||
        (waits && (search->table = open_table(options, search->type)) == NULL))
        return false;
    search->query = question_query(search->question, search->index);
    if (has_table && !fit_table(search->table, search->index, options))
        return false;
    /* With --points, bench takes --skip-invalid for the points alone. */
    knnd_query_set_skip_invalid(search->query,
                                has_table && options->command != BENCH &&
                                    (options->skip_invalid || table_withholds(search->table)));
    return true;
}

void search_close(struct search_job *search)
{
    knnd_query_free(search->query);
    knnd_report_free(search->report);
    table_close(search->table);
}
