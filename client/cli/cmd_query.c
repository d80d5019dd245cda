/* knn query, radius, pairs and match: streams the queries through a ring of batches, so that
 * reading, searching and writing overlap, and a file of any size takes the same memory. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/resources.h"
#include "client/cli/commands.h"
#include "client/cli/results.h"
#include "client/formats/console.h"

/* Batches answered and not yet written. */
#define WRITER_BACKLOG 4
/* Batches sent and not yet answered. A streamed index takes about as long over many as over one. */
#define MAX_IN_FLIGHT 20
#define MAX_IN_FLIGHT_STREAMED 256
#define RING (MAX_IN_FLIGHT_STREAMED + WRITER_BACKLOG)

/* The size of a batch: about one of the library's requests. */
static const struct {
    size_t rows, bytes;
    size_t results; /* rows x k */
} batch_limits[] = {
    [NEAREST] = {1 << 13, 1 << 19, 1 << 17}, [KTH] = {1 << 15, 1 << 19, 1 << 20},
    [LISTS] = {1 << 16, 1 << 20, SIZE_MAX},  [COUNTS] = {1 << 15, 1 << 19, SIZE_MAX},
    [PAIRS] = {1 << 15, 1 << 19, SIZE_MAX},  [MATCHES] = {1 << 11, 1 << 17, 1 << 17},
};

/* Wide rows may pass the limit of bytes, as they do in the library. */
#define MIN_POINTS 128

struct query_batch {
    struct pipeline *pipeline;
    struct job write;
    struct table_rows queries;
    struct text_rows kept, texts;
    struct buffer items;
    struct answers answers;
    knnd_call *call;
};

struct pipeline {
    knnd_client *client;
    double timeout;
    uint64_t deadline;
    struct search_job *search;
    struct results *results;
    sem_t backlog_room;
    struct query_batch ring[RING];
    size_t max_in_flight;                 /* batches */
    size_t capacity;                      /* of a batch, in rows */
    uint64_t asked, answered, incomplete; /* rows; incomplete ones lack a coordinate */
    bool ended;
    atomic_bool unwritable; /* a write has failed, and been reported */
};

static void show_progress(const struct pipeline *pipeline)
{
    /* Results on a terminal show their own progress, and a bar would land among them. */
    const struct search_job *search = pipeline->search;
    if (pipeline->answered > 0 && pipeline->results->on_terminal && search->question->kind != PAIRS)
        return;
    double read = search->table != NULL
                      ? table_progress(search->table)
                      : (double)pipeline->asked / (double)MAX(knnd_index_rows(search->index), 1);
    progress_show(read * (double)pipeline->answered / (double)MAX(pipeline->asked, 1),
                  "answered %" PRIu64 " queries", pipeline->answered);
}

/* Only waiting counts towards the time-out: time spent on a slow pipe is not the server's fault. */
static void start_waiting(struct pipeline *pipeline)
{
    show_progress(pipeline);
    pipeline->deadline =
        pipeline->timeout > 0 ? clock_now() + (uint64_t)(pipeline->timeout * SECOND) : NEVER;
}

/* Waits for the call, which may be NULL. It waits for any reconnection too, because the next read
 * or write of a pipe may block for longer than the server waits for a greeting. */
static bool wait_for(struct pipeline *pipeline, const knnd_call *call)
{
    knnd_client *client = pipeline->client;
    start_waiting(pipeline);
    for (;;) {
        bool reconnecting = knnd_process(client) != KNND_OK && knnd_poll_timeout(client) >= 0;
        if (!reconnecting && knnd_call_status(call) != KNND_PENDING)
            return true;
        if (clock_now() >= pipeline->deadline)
            return COMPLAIN("timed out waiting for the server%s%s", reconnecting ? ": " : "",
                            reconnecting ? knnd_error(client) : "");
        /* As unsigned, the -1 of no limit is the longest. */
        unsigned wait = MIN((unsigned)knnd_poll_timeout(client),
                            (unsigned)milliseconds_until(pipeline->deadline));
        poll(&(struct pollfd){knnd_poll_fd(client), knnd_poll_events(client), 0}, 1, (int)wait);
    }
}

static bool read_batch(const struct pipeline *pipeline, struct query_batch *batch)
{
    const struct search_job *search = pipeline->search;
    if (search->table != NULL)
        return table_read(search->table, &batch->queries, pipeline->capacity, &batch->answers.rows);
    batch->answers.rows = MIN(pipeline->capacity, knnd_index_rows(search->index) - pipeline->asked);
    return true;
}

static void attach_rows(const struct pipeline *pipeline, struct query_batch *batch)
{
    const struct search_job *search = pipeline->search;
    const struct table *table = search->table;
    size_t rows = batch->answers.rows;
    if (search->self)
        knnd_query_set_own_rows(search->query, pipeline->asked, rows);
    else if (batch->queries.texts != NULL)
        knnd_query_set_text(search->query, table->type, batch->texts.text.bytes,
                            text_rows_starts(&batch->texts), rows);
    else if (table->type == KNND_I64)
        items_attach(&batch->items, search->question, batch->queries.points, rows,
                     table->coords.count, search->query);
    else
        knnd_query_set_points(search->query, table->type, batch->queries.points, rows,
                              table->coords.count);
}

static bool counts_incomplete(const struct search_job *search)
{
    return !search->self && search->table->if_missing == NULL;
}

static bool submit(struct pipeline *pipeline, struct query_batch *batch)
{
    const struct search_job *search = pipeline->search;
    if (!read_batch(pipeline, batch))
        return false;
    size_t rows = batch->answers.rows;
    for (size_t row = 0; counts_incomplete(search) && row < rows; row++)
        pipeline->incomplete += !table_is_point(search->table, &batch->queries, row);
    attach_rows(pipeline, batch);
    knnd_query_set_first_row(search->query, pipeline->asked);
    if (batch->queries.radii != NULL)
        knnd_query_set_radii(search->query, batch->queries.radii);
    answers_attach(&batch->answers, search->question, search->type, search->query);

    batch->call = must(knnd_start_search(pipeline->client, search->query));
    pipeline->asked += rows;
    pipeline->ended = rows < pipeline->capacity;
    return wait_for(pipeline, NULL);
}

static bool collect(struct pipeline *pipeline, struct query_batch *batch)
{
    if (!wait_for(pipeline, batch->call))
        return false;
    if (knnd_call_status(batch->call) != KNND_OK)
        return !pipeline->unwritable && COMPLAIN("%s", knnd_call_error(batch->call));
    knnd_call_free(batch->call);
    batch->call = NULL;
    return true;
}

static void write_batch(struct job *job)
{
    struct query_batch *batch = CONTAINER_OF(job, struct query_batch, write);
    struct pipeline *pipeline = batch->pipeline;
    if (!pipeline->unwritable)
        pipeline->unwritable = !results_write(pipeline->results, &batch->answers);
    sem_post(&pipeline->backlog_room);
}

static bool deliver(struct pipeline *pipeline, struct query_batch *batch, struct pool *writer)
{
    if (!collect(pipeline, batch))
        return false;
    pipeline->answered += batch->answers.rows;
    TEMP_FAILURE_RETRY(sem_wait(&pipeline->backlog_room));
    batch->pipeline = pipeline;
    batch->write.run = write_batch;
    pool_submit(writer, &batch->write);
    return !pipeline->unwritable;
}

/* A second thread writes the results, because that takes as long as receiving them. */
static bool run_batches(struct pipeline *pipeline)
{
    struct pool *writer = pool_create(1);
    if (writer == NULL)
        return COMPLAIN("cannot start a thread: %s", strerror(EAGAIN));
    sem_init(&pipeline->backlog_room, false, WRITER_BACKLOG);
    bool ok = true;
    size_t used = pipeline->max_in_flight + WRITER_BACKLOG;
    for (size_t asked = 0, delivered = 0; ok && (!pipeline->ended || delivered < asked);) {
        if (!pipeline->ended && asked - delivered < pipeline->max_in_flight)
            ok = submit(pipeline, &pipeline->ring[asked++ % used]);
        else
            ok = deliver(pipeline, &pipeline->ring[delivered++ % used], writer);
    }
    pool_finish(writer);
    return ok && !pipeline->unwritable;
}

static bool on_lists(const knnd_lists *lists, void *context)
{
    struct pipeline *pipeline = context;
    pipeline->unwritable =
        !results_write_lists(pipeline->results, lists, pipeline->ring[0].answers.kept);
    pipeline->answered = lists->first_row + lists->rows;
    start_waiting(pipeline);
    return !pipeline->unwritable;
}

/* No batch could hold lists, so they are written as they come, and only one batch is under way. */
static bool run_lists(struct pipeline *pipeline)
{
    const struct search_job *search = pipeline->search;
    struct query_batch *batch = &pipeline->ring[0];
    knnd_query_set_list_output(search->query, question_detail(search->question), search->type,
                               on_lists, pipeline);
    bool ok = true;
    while (ok && !pipeline->ended)
        ok = submit(pipeline, batch) && collect(pipeline, batch) &&
             results_write(pipeline->results, &batch->answers);
    return ok;
}

static size_t point_size(const struct search_job *search)
{
    return search->table != NULL ? table_row_size(search->table) : 0;
}

static size_t radius_size(const struct search_job *search)
{
    return search->table != NULL && search->table->radius_column != NO_COLUMN ? sizeof(double) : 0;
}

static size_t capacity_for(const struct search_job *search)
{
    enum question_kind kind = search->question->kind;
    size_t by_results = batch_limits[kind].results / MAX(search->question->k, 1);
    size_t by_bytes = batch_limits[kind].bytes / MAX(point_size(search) + radius_size(search), 1);
    if (kind != MATCHES)
        by_bytes = MAX(by_bytes, MIN_POINTS);
    return MIN(batch_limits[kind].rows, MAX(MIN(by_results, by_bytes), 1));
}

/* Returns the one block that holds every batch. It asks for huge pages, because faulting in small
 * ones takes an eighth of the time of a million queries. */
static void *allocate_ring(struct pipeline *pipeline, size_t batches)
{
    const struct search_job *search = pipeline->search;
    size_t rows = roundup(pipeline->capacity, 2); /* which keeps doubles aligned */
    size_t answers = answers_size(search->question, search->type, rows);
    size_t radii = rows * radius_size(search);
    size_t each = answers + radii + rows * point_size(search);

    char *block = must(pages_allocate(roundup(MAX(batches * each, 1), HUGE_PAGE)));
    for (size_t i = 0; i < batches; i++) {
        char *start = block + i * each;
        struct query_batch *batch = &pipeline->ring[i];
        answers_place(&batch->answers, search->question, search->type, rows, start);
        batch->queries.radii = radii > 0 ? (void *)(start + answers) : NULL;
        batch->queries.points = start + answers + radii;
        if (search->table != NULL && search->table->kept.count > 0)
            batch->queries.kept = batch->answers.kept = &batch->kept;
        if (dtype_is_textual(search->type))
            batch->queries.texts = &batch->texts;
    }
    return block;
}

static void say_skipped(const struct pipeline *pipeline)
{
    const struct search_job *search = pipeline->search;
    if (search->self)
        return;
    uint64_t missing =
        counts_incomplete(search) ? pipeline->incomplete - search->table->rows_withheld : 0;
    if (missing > 0)
        say("skipped %" PRIu64 " %s with a missing coordinate", missing,
            missing == 1 ? "query" : "queries");
    table_report_withheld(search->table);
}

static bool answer_all(const struct server_conn *server, struct search_job *search,
                       struct results *results)
{
    if (!results_expect(results, search))
        return false;

    struct pipeline pipeline = {
        .client = server->client,
        .timeout = server->timeout,
        .search = search,
        .results = results,
        .max_in_flight = knnd_index_placement(search->index) == KNND_STREAMED
                             ? MAX_IN_FLIGHT_STREAMED
                             : MAX_IN_FLIGHT,
        .capacity = capacity_for(search),
    };
    bool lists = search->question->kind == LISTS;
    void *block = allocate_ring(&pipeline, lists ? 1 : pipeline.max_in_flight + WRITER_BACKLOG);
    knnd_set_timeout(pipeline.client, 0);
    console_hold();
    bool ok = lists ? run_lists(&pipeline) : run_batches(&pipeline);
    console_release();
    if (ok)
        say_skipped(&pipeline);
    for (size_t i = 0; i < RING; i++) {
        knnd_call_free(pipeline.ring[i].call);
        text_rows_free(&pipeline.ring[i].kept);
        text_rows_free(&pipeline.ring[i].texts);
        free(pipeline.ring[i].items.bytes);
    }
    free(block);
    return ok;
}

bool command_query(struct server_conn *server, const struct options *options)
{
    struct results results;
    struct search_job search = {0};
    bool ok = results_open(&results, options) && search_open(&search, server, options) &&
              answer_all(server, &search, &results) && results_publish(&results);
    search_close(&search);
    results_close(&results);
    return ok;
}
