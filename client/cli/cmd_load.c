/* knn load: streams a file of points into an index, on one server or on several at once. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/output.h"
#include "client/formats/columns.h"
#include "client/formats/console.h"

#define PART_SIZE ((size_t)8 << 20)
#define PART_TEXTS ((size_t)16 << 10)

struct table *load_open_as(const char *path, struct table_options reading, knnd_dtype type)
{
    reading.hints.is_free_text = dtype_is_textual(type) && reading.hints.columns != NULL;
    reading.as_lines = dtype_is_textual(type) && reading.hints.columns == NULL;
    struct hints of_tables = reading.hints;
    of_tables.encoding = NULL;
    if (reading.as_lines &&
        (hints_are_given(&of_tables) || reading.labels != NULL || reading.kept != NULL)) {
        say("%s: options about tables need --columns to say which hold the text; without it, each "
            "whole line is a row",
            path);
        return NULL;
    }
    return table_open(path, &reading);
}

struct table *load_open(const struct options *options, const char *path,
                        const struct coordinate_spec *spec)
{
    const struct table_options reading = {options->points_hints, .labels = options->id_column};
    struct table *table = load_open_as(path, reading, spec->type);
    if (table == NULL)
        return NULL;
    /* --radius-column is for the queries' file, so in another file it counts only as a name. */
    const char *radii = options->radius_column;
    if (radii != NULL)
        coordinates_exclude(table, options->self || same_file(path, options->file)
                                       ? columns_find(table, radii)
                                       : columns_find_name(table, radii));
    if (coordinates_resolve(table, spec))
        return table;
    table_close(table);
    return NULL;
}

struct table_rows load_allocate(const struct table *table, size_t rows)
{
    return (struct table_rows){
        .points = allocate(rows, table_row_size(table)),
        .labels = table->label_column != NO_COLUMN ? allocate(rows, sizeof(int64_t)) : NULL,
        .texts = dtype_is_textual(table->type) ? allocate(1, sizeof(struct text_rows)) : NULL,
    };
}

void load_free(const struct table_rows *rows)
{
    free(rows->points);
    free(rows->labels);
    if (rows->texts != NULL)
        text_rows_free(rows->texts);
    free(rows->texts);
}

static void set_names(knnd_upload *upload, const struct table *table)
{
    const char **names = allocate(table->coords.count, sizeof *names);
    for (uint32_t j = 0; j < table->coords.count; j++)
        names[j] = table_name(table, j);
    if (knnd_upload_set_columns(upload, names) != KNND_OK)
        out_of_memory();
    free(names);
}

static bool set_box(knnd_upload *upload, const struct table *table, const struct periods *box)
{
    if (box->count != 1 && box->count != table->coords.count)
        return COMPLAIN("%s: the points have %u dimensions, but --box has %zu periods",
                        table->input.name, table->coords.count, box->count);
    double *periods = allocate(table->coords.count, sizeof *periods);
    for (uint32_t j = 0; j < table->coords.count; j++)
        periods[j] = box->values[j % box->count];
    if (knnd_upload_set_box(upload, periods) != KNND_OK)
        out_of_memory();
    free(periods);
    return true;
}

/* The server has this limit too, but the names of far more columns would not fit a request. */
static bool check_dimensions(const struct table *table)
{
    return table->coords.count <= MAX_COLUMNS || dtype_is_textual(table->type) ||
           COMPLAIN(
               "%s: it has %u columns, but an index has 1 to %d dimensions; each point must be "
               "a row",
               table->input.name, table->coords.count, MAX_COLUMNS);
}

static bool prepare(knnd_upload *upload, const struct options *options, const struct table *table)
{
    knnd_upload_set_metric(upload, options->metric);
    knnd_upload_set_gram(upload, options->gram);
    knnd_upload_set_labelled(upload, table->label_column != NO_COLUMN);
    knnd_upload_set_ignore_case(upload, options->ignore_case);
    knnd_upload_set_tree(upload, options->tree);
    knnd_upload_set_skip_invalid(upload, options->skip_invalid || table_withholds(table));
    if (*table->unit != '\0' && !table->is_sphere &&
        knnd_upload_set_coordinate_unit(upload, table->unit) != KNND_OK)
        out_of_memory();
    if (table->rows != UNKNOWN)
        knnd_upload_set_expected_rows(upload, table->rows);
    if (table_name(table, 0) != NULL && !dtype_is_textual(table->type))
        set_names(upload, table);
    return options->box.count == 0 || set_box(upload, table, &options->box);
}

/* ---- Uploading ---- */

/* One file, read once, on its way to every server. */
struct file_load {
    const struct server_list *servers;
    const struct options *options;
    struct table *table;
    knnd_upload *uploads[MAX_SERVERS];
};

/* Whether the row is a valid position only if its latitude comes first. */
static bool is_swapped(knnd_dtype type, const void *places, size_t row)
{
    double first = fabs(real_get(type, places, 2 * row));
    double second = fabs(real_get(type, places, 2 * row + 1));
    return first <= 90 && second > 90 && second <= 360;
}

/* Returns advice for a part of the file that has an invalid row. */
static const char *advise(const struct file_load *load, struct table_rows part, size_t rows)
{
    const struct table *table = load->table;
    for (size_t row = 0; table->is_sphere && row < rows; row++) {
        /* Skipping would make an index of the swapped rows that happen to be in range. */
        if (is_swapped(table->type, part.points, row))
            return "--columns gives their order";
    }
    return SKIP_ADVICE;
}

static void say_append_error(const struct table *table, const char *address, const knnd_call *call,
                             const char *advice)
{
    const char *why = knnd_call_error(call), *colon = *address != '\0' ? ": " : "";
    if (knnd_call_status(call) != KNND_INVALID || table->rows_read == 0)
        say("%s%s%s", address, colon, why);
    else if (!dtype_is_real(table->type))
        say("%s%s%s: %s", address, colon, table->input.name, why);
    else
        say("%s%s%s: %s; %s", address, colon, table->input.name, why, advice);
}

/* An error that all servers give is reported once, since it is no one server's fault. */
static void say_append_errors(const struct file_load *load, const struct broadcast *appends,
                              const char *advice)
{
    const struct server_list *servers = load->servers;
    bool are_alike = true;
    for (size_t i = 0; i < servers->count && are_alike; i++)
        are_alike = broadcast_error(appends, i) != NULL &&
                    strcmp(broadcast_error(appends, i), broadcast_error(appends, 0)) == 0;
    for (size_t i = 0; i < (are_alike ? 1 : servers->count); i++) {
        if (broadcast_error(appends, i) != NULL)
            say_append_error(load->table, are_alike ? "" : servers->each[i].address,
                             appends->calls[i], advice);
    }
}

static knnd_call *start_append(knnd_upload *upload, struct table_rows part, size_t rows)
{
    if (part.texts == NULL)
        return knnd_start_append(upload, part.points, part.labels, rows);
    return knnd_start_append_text(upload, part.texts->text.bytes, text_rows_starts(part.texts),
                                  part.labels, rows);
}

static bool append(const struct file_load *load, struct table_rows part, size_t rows)
{
    struct broadcast appends = {.servers = load->servers};
    for (size_t i = 0; i < load->servers->count; i++)
        appends.calls[i] = must(start_append(load->uploads[i], part, rows));
    bool ok = broadcast_wait(&appends);
    if (!ok)
        say_append_errors(load, &appends, advise(load, part, rows));
    broadcast_free(&appends);
    return ok;
}

/* The readers' messages name the options for the queries' file, and not those for --points. */
static void explain_options(const struct options *options)
{
    if (options->private_daemon && !options->self)
        say("for the file of --points, options about files start with --points-");
}

static bool send_rows(const struct file_load *load)
{
    struct table *table = load->table;
    size_t capacity =
        dtype_is_textual(table->type) ? PART_TEXTS : PART_SIZE / (table_row_size(table) + 1) + 1;
    size_t rows = capacity;
    const struct table_rows part = load_allocate(table, capacity);
    /* The first append is empty, to tell a bad name or a full device from a bad row. */
    bool is_taken = append(load, part, 0), is_read = true;
    while (is_taken && rows == capacity && (is_read = table_read(table, &part, capacity, &rows))) {
        is_taken = append(load, part, rows);
        progress_show(table_progress(table), "sent %" PRIu64 " points", table->rows_read);
    }
    if (!is_read)
        explain_options(load->options);
    /* One server may have gone while a slower one took the last rows. */
    bool ok = is_read && is_taken && (load->servers->count == 1 || append(load, part, 0));
    load_free(&part);
    return ok;
}

static void say_changes(const struct file_load *load, const struct broadcast *commits)
{
    const struct table *table = load->table;
    const knnd_index *index = NULL;
    for (size_t i = 0; i < commits->servers->count && index == NULL; i++)
        index = broadcast_index(commits, i);
    if (index == NULL)
        return;
    uint64_t skipped = knnd_index_rows(index) - knnd_index_points(index) - table->rows_withheld;
    if (skipped > 0)
        say("skipped %" PRIu64 " invalid %s%s", skipped, skipped == 1 ? "row" : "rows",
            table->is_sphere
                ? "; a latitude beyond ±90 is invalid, so check that longitude comes first"
                : "");
    table_report_withheld(table);
    if (table->type == KNND_F32 && knnd_index_dtype(index) == KNND_F64 && !table->is_sphere)
        say("the index is f64, because the squares of some gaps may underflow f32");
}

/* A server refuses to replace points with an empty index. Servers that have points commit first, so
 * that the others do not take an empty index alone. Returns false if they refuse. */
static bool commit_replacements(const struct file_load *load, struct broadcast *commits)
{
    const struct server_list *servers = load->servers;
    const struct broadcast infos = broadcast_call(servers, load->options->name, knnd_start_info);
    for (size_t i = 0; i < servers->count; i++) {
        const knnd_index *old = broadcast_index(&infos, i);
        if (old != NULL ? knnd_index_points(old) > 0
                        : knnd_call_status(infos.calls[i]) == KNND_STORAGE)
            commits->calls[i] = must(knnd_start_commit(load->uploads[i]));
    }
    broadcast_free(&infos);
    broadcast_wait(commits);

    bool ok = true;
    for (size_t i = 0; i < servers->count; i++) {
        if (knnd_call_status(commits->calls[i]) == KNND_INVALID)
            ok = COMPLAIN("%s: %s", servers->each[i].address, broadcast_error(commits, i));
    }
    return ok;
}

/* Commits on every server. Returns false if it gave up before that, and changed none. */
static bool commit(const struct file_load *load, struct broadcast *commits)
{
    progress_clear();
    progress_show(NAN, "building the index");
    bool may_be_empty = load->table->rows_read == 0 || load->options->skip_invalid ||
                        load->table->rows_withheld > 0;
    if (load->servers->count > 1 && may_be_empty && !commit_replacements(load, commits))
        return false;
    for (size_t i = 0; i < load->servers->count; i++) {
        if (commits->calls[i] == NULL)
            commits->calls[i] = must(knnd_start_commit(load->uploads[i]));
    }
    broadcast_wait(commits);
    say_changes(load, commits);
    return true;
}

/* Commits only once every server has taken every row. Returns whether the commits were sent. */
static bool upload(struct broadcast *commits, const struct options *options)
{
    const struct coordinate_spec spec = {
        .type = options->dtype,
        .metric = options->metric,
        .is_default_metric = !options->has_metric && options->box.count == 0,
        .if_missing = options->skip_invalid ? NULL : SKIP_ADVICE,
    };
    struct table *table = load_open(options, options->points, &spec);
    if (table == NULL) {
        explain_options(options);
        return false;
    }

    const struct server_list *servers = commits->servers;
    struct file_load load = {.servers = servers, .options = options, .table = table};
    bool ok = check_dimensions(table);
    for (size_t i = 0; i < servers->count && ok; i++) {
        load.uploads[i] =
            must(knnd_upload_new(servers->each[i].client, options->name, table->type,
                                 dtype_is_textual(table->type) ? 1 : table->coords.count));
        ok = prepare(load.uploads[i], options, table);
    }
    ok = ok && send_rows(&load) && commit(&load, commits);
    for (size_t i = 0; i < servers->count; i++)
        knnd_upload_free(load.uploads[i]);
    table_close(table);
    return ok;
}

/* ---- Commands ---- */

bool command_load(struct server_conn *server, const struct options *options)
{
    struct broadcast commits = {.servers = &(struct server_list){.each = server, .count = 1}};
    bool ok = upload(&commits, options) && (broadcast_error(&commits, 0) == NULL ||
                                            COMPLAIN("%s", broadcast_error(&commits, 0)));
    const knnd_index *index = ok && !options->private_daemon ? broadcast_index(&commits, 0) : NULL;
    if (index != NULL && options->json)
        describe_print(describe_index(index), true);
    else if (index != NULL)
        say("loaded %s: %" PRIu64 " x %u %s", knnd_index_name(index), knnd_index_points(index),
            knnd_index_dimensions(index), knnd_dtype_name(knnd_index_dtype(index)));
    broadcast_free(&commits);
    return ok;
}

bool command_load_replicas(const struct server_list *servers, const struct options *options)
{
    struct broadcast commits = {.servers = servers};
    bool ok = upload(&commits, options) ? replicas_report_load(&commits, options)
                                        : COMPLAIN("no server was changed");
    broadcast_free(&commits);
    return ok;
}
