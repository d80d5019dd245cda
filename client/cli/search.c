#include "client/cli/search.h"

#include <stdlib.h>

#include "client/cli/console.h"
#include "client/cli/load.h"
#include "client/cli/table/columns.h"

/* A file of dec,ra must not be matched against an index of ra,dec. */
static bool align_columns(struct table *table, const knnd_index *index)
{
    if (knnd_index_column(index, 0) == NULL)
        return true;
    const char **names = allocate(table->dimensions, sizeof *names);
    for (uint32_t j = 0; j < table->dimensions; j++)
        names[j] = knnd_index_column(index, j);
    bool ok = columns_align(table, names);
    free(names);
    return ok;
}

static bool fit_table(struct table *table, const knnd_index *index, bool columns_given)
{
    uint32_t dimensions = knnd_index_dimensions(index);
    if (table->width == 0) {
        table->dimensions = dimensions;
        return true;
    }
    bool fits = table->dimensions == dimensions;
    if (!columns_given && fits && !align_columns(table, index))
        return false;
    if (!columns_given)
        columns_announce(table);
    bool lone_point = table->width == 1 && table->rows == dimensions;
    return fits ||
           COMPLAIN("%s: the queries have %u dimensions, but index '%s' has %u; %s",
                    table->input.name, table->dimensions, knnd_index_name(index), dimensions,
                    lone_point ? "save one query as a row, by reshape(1, -1)"
                               : "--columns chooses them");
}

bool search_open(struct search *search, struct server *server, const struct options *options)
{
    *search = (struct search){0};
    if (options->k > knnd_server_max_k(server->client))
        return COMPLAIN("k is %u, above the server's limit of %u", options->k,
                        knnd_server_max_k(server->client));

    /* Before a load, so that a mistake here costs no time. */
    const struct table_options reading = {
        .columns = options->columns, .header = options->header, .may_be_blank = true};
    if (!options->self && (search->table = table_open(options->file, &reading)) == NULL)
        return false;

    if (options->private_daemon)
        search->report = load_points(server, options);
    else
        server_ok(server, knnd_info(server->client, options->name, &search->report));
    if (search->report == NULL)
        return false;

    search->index = knnd_report_index(search->report, 0);
    search->type = knnd_index_type(search->index);
    search->query = must(knnd_query_new(options->name, options->k));
    knnd_query_set_generation(search->query, knnd_index_generation(search->index));
    knnd_query_set_max_distance(search->query, options->max_distance);
    return options->self || fit_table(search->table, search->index, options->columns != NULL);
}

void search_close(struct search *search)
{
    knnd_query_free(search->query);
    knnd_report_free(search->report);
    table_close(search->table);
}

struct answers answers_allocate(size_t rows, uint32_t k, knnd_type type)
{
    return (struct answers){
        .rows = rows,
        .ids = allocate(rows, k * sizeof(int64_t)),
        .distances = allocate(rows, k * real_size(type)),
        .counts = allocate(rows, sizeof(uint32_t)),
    };
}

void answers_free(struct answers *answers)
{
    free(answers->ids);
    free(answers->distances);
    free(answers->counts);
}
