#include "client/cli/load.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/describe.h"
#include "client/cli/output.h"
#include "client/cli/table/columns.h"

#define PART_SIZE ((size_t)8 << 20)
#define SKIP_ADVICE "--skip-invalid leaves such rows out"

struct table *load_open(const struct options *options, const char *path,
                        const struct purpose *purpose)
{
    const struct table_options reading = {options->points_hints, .labels = options->id_column};
    struct table *table = table_open(path, &reading);
    if (table == NULL)
        return NULL;
    /* The option is for the queries, so in another file a number proves nothing. */
    const char *radii = options->radius_column;
    if (radii != NULL)
        coordinates_leave_out(table, options->self || same_file(path, options->file)
                                         ? columns_find(table, radii)
                                         : columns_find_name(table, radii));
    if (coordinates_settle(table, purpose))
        return table;
    table_close(table);
    return NULL;
}

struct table_rows load_allocate(const struct table *table, size_t rows)
{
    return (struct table_rows){
        .points = allocate(rows, table_row_size(table)),
        .labels = table->label_column != NO_COLUMN ? allocate(rows, sizeof(int64_t)) : NULL,
    };
}

void load_free(const struct table_rows *rows)
{
    free(rows->points);
    free(rows->labels);
}

static void set_names(knnd_upload *upload, const struct table *table)
{
    const char **names = allocate(table->taken.count, sizeof *names);
    for (uint32_t j = 0; j < table->taken.count; j++)
        names[j] = table_name(table, j);
    if (knnd_upload_set_columns(upload, names) != KNND_OK)
        out_of_memory();
    free(names);
}

static bool set_box(knnd_upload *upload, const struct table *table, const struct numbers *box)
{
    if (box->count != 1 && box->count != table->taken.count)
        return COMPLAIN("%s: the points have %u dimensions, but --box has %zu periods",
                        table->input.name, table->taken.count, box->count);
    double *periods = allocate(table->taken.count, sizeof *periods);
    for (uint32_t j = 0; j < table->taken.count; j++)
        periods[j] = box->values[j % box->count];
    if (knnd_upload_set_box(upload, periods) != KNND_OK)
        out_of_memory();
    free(periods);
    return true;
}

static bool prepare(knnd_upload *upload, const struct options *options, const struct table *table)
{
    knnd_upload_set_metric(upload, options->metric);
    knnd_upload_set_labelled(upload, table->label_column != NO_COLUMN);
    knnd_upload_set_skip_invalid(upload, options->skip_invalid);
    if (table->rows != UNKNOWN)
        knnd_upload_set_expected_rows(upload, table->rows);
    if (table_name(table, 0) != NULL)
        set_names(upload, table);
    return options->box.count == 0 || set_box(upload, table, &options->box);
}

static bool refused(const struct server *server, const struct table *table, knnd_status status)
{
    const char *why = knnd_error(server->client);
    if (status != KNND_INVALID || table->rows_read == 0)
        return COMPLAIN("%s", why);
    /* Skipping would make an index of the swapped rows that happen to be in range. */
    bool is_swapped = strstr(why, "swapped") != NULL;
    return COMPLAIN("%s: %s; %s", table->input.name, why,
                    is_swapped ? "--columns gives their order" : SKIP_ADVICE);
}

/* Messages about a file name the options for that of the queries. */
static void explain_options(const struct options *options)
{
    if (options->private_daemon && !options->self)
        say("for the file of --points, options about files start with --points-");
}

static bool send_rows(const struct server *server, const struct options *options,
                      knnd_upload *upload, struct table *table)
{
    size_t capacity = PART_SIZE / (table_row_size(table) + 1) + 1, rows = capacity;
    const struct table_rows part = load_allocate(table, capacity);
    /* No rows at first, so that a bad name or a full device is told from a bad row. */
    knnd_status status = knnd_append(upload, NULL, NULL, 0);
    bool ok = true;
    while (status == KNND_OK && rows == capacity &&
           (ok = table_read(table, &part, capacity, &rows))) {
        status = knnd_append(upload, part.points, part.labels, rows);
        progress_show(table_progress(table), "sent %" PRIu64 " points", table->rows_read);
    }
    load_free(&part);
    if (!ok)
        explain_options(options);
    return ok && (status == KNND_OK || refused(server, table, status));
}

knnd_report *load_points(struct server *server, const struct options *options)
{
    const struct purpose purpose = {
        .type = options->dtype,
        .is_sphere = options->metric == KNND_SPHERE,
        .if_missing = options->skip_invalid ? NULL : SKIP_ADVICE,
    };
    struct table *table = load_open(options, options->points, &purpose);
    if (table == NULL) {
        explain_options(options);
        return NULL;
    }

    knnd_upload *upload =
        must(knnd_upload_new(server->client, options->name, table->type, table->taken.count));
    knnd_report *report = NULL;
    if (prepare(upload, options, table) && send_rows(server, options, upload, table)) {
        progress_clear();
        progress_show(NAN, "building the index");
        server_ok(server, knnd_commit(upload, &report));
    }
    knnd_upload_free(upload);
    table_close(table);

    const knnd_index *index = report != NULL ? knnd_report_index(report, 0) : NULL;
    uint64_t skipped = index != NULL ? knnd_index_rows(index) - knnd_index_points(index) : 0;
    if (skipped > 0)
        say("skipped %" PRIu64 " invalid %s%s", skipped, skipped == 1 ? "row" : "rows",
            options->metric == KNND_SPHERE
                ? "; a latitude beyond ±90 is invalid, so check that longitude comes first"
                : "");
    return report;
}

bool command_load(struct server *server, const struct options *options)
{
    knnd_report *report = load_points(server, options);
    if (report == NULL)
        return false;
    const knnd_index *index = knnd_report_index(report, 0);
    if (options->json)
        describe_print(describe_index(index), true);
    else
        say("loaded %s: %" PRIu64 " x %u %s", knnd_index_name(index), knnd_index_points(index),
            knnd_index_dimensions(index), real_name(knnd_index_type(index)));
    knnd_report_free(report);
    return true;
}
