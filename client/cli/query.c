/* knn query, radius, pairs and match: streams the queries through a ring of chunks, so that
 * reading, searching and writing overlap, and a file of any size takes the same memory. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/pages.h"
#include "client/cli/commands.h"
#include "client/cli/items.h"
#include "client/cli/scribe.h"
#include "client/formats/console.h"

/* In chunks. A streamed index takes about as long over many as over one. */
#define WITH_SERVER 20
#define WITH_STREAMING_SERVER 256
#define RING (WITH_STREAMING_SERVER + SCRIBE_BACKLOG)

/* The most in a chunk: about one of the library's requests. */
static const struct {
    size_t rows, bytes;
    size_t results; /* rows x k */
} portions[] = {
    [NEAREST] = {1 << 13, 1 << 19, 1 << 17}, [KTH] = {1 << 15, 1 << 19, 1 << 20},
    [LISTS] = {1 << 16, 1 << 20, SIZE_MAX},  [COUNTS] = {1 << 15, 1 << 19, SIZE_MAX},
    [PAIRS] = {1 << 15, 1 << 19, SIZE_MAX},  [MATCHES] = {1 << 11, 1 << 17, 1 << 17},
};

struct chunk {
    struct table_rows queries;
    struct passthrough kept;
    struct text_rows texts;
    struct items items;
    struct answers answers;
    knnd_call *call;
};

struct stream {
    knnd_client *client;
    double timeout;
    uint64_t deadline;
    struct search *search;
    struct results *results;
    struct scribe scribe;
    struct chunk ring[RING];
    size_t with_server;                   /* the most of those */
    size_t capacity;                      /* of a chunk, in rows */
    uint64_t asked, answered, incomplete; /* rows; the last have a missing coordinate */
    bool ended;
    bool unwritable; /* and that has been reported */
};

static void show_progress(const struct stream *stream)
{
    /* Results on a terminal show their own progress, and a bar would land among them. */
    const struct search *search = stream->search;
    if (stream->answered > 0 && stream->results->on_terminal && search->question->kind != PAIRS)
        return;
    double read = search->table != NULL
                      ? table_progress(search->table)
                      : (double)stream->asked / (double)MAX(knnd_index_rows(search->index), 1);
    progress_show(read * (double)stream->answered / (double)MAX(stream->asked, 1),
                  "answered %" PRIu64 " queries", stream->answered);
}

/* Only waiting counts towards the time-out: time spent on a slow pipe is not the server's fault. */
static void start_waiting(struct stream *stream)
{
    show_progress(stream);
    stream->deadline =
        stream->timeout > 0 ? clock_now() + (uint64_t)(stream->timeout * SECOND) : NEVER;
}

/* Until the call, which may be NULL, is done. And until any reconnecting is, because the next read
 * or write of a pipe may block for longer than the server waits for a greeting. */
static bool wait_for(struct stream *stream, const knnd_call *call)
{
    knnd_client *client = stream->client;
    start_waiting(stream);
    for (;;) {
        bool reconnecting = knnd_process(client) != KNND_OK && knnd_poll_timeout(client) >= 0;
        if (!reconnecting && knnd_call_status(call) != KNND_PENDING)
            return true;
        if (clock_now() >= stream->deadline)
            return COMPLAIN("timed out waiting for the server%s%s", reconnecting ? ": " : "",
                            reconnecting ? knnd_error(client) : "");
        /* As unsigned, the -1 of no limit is the longest. */
        unsigned wait = MIN((unsigned)knnd_poll_timeout(client),
                            (unsigned)milliseconds_until(stream->deadline));
        poll(&(struct pollfd){knnd_poll_fd(client), knnd_poll_events(client), 0}, 1, (int)wait);
    }
}

static bool fill(const struct stream *stream, struct chunk *chunk)
{
    const struct search *search = stream->search;
    if (search->table != NULL)
        return table_read(search->table, &chunk->queries, stream->capacity, &chunk->answers.rows);
    chunk->answers.rows = MIN(stream->capacity, knnd_index_rows(search->index) - stream->asked);
    return true;
}

static void attach_rows(const struct stream *stream, struct chunk *chunk)
{
    const struct search *search = stream->search;
    const struct table *table = search->table;
    size_t rows = chunk->answers.rows;
    if (search->self)
        knnd_query_set_own_rows(search->query, stream->asked, rows);
    else if (chunk->queries.texts != NULL)
        knnd_query_set_text(search->query, table->type, chunk->texts.text.bytes,
                            text_rows_starts(&chunk->texts), rows);
    else if (table->type == KNND_I64)
        items_attach(&chunk->items, search->question, chunk->queries.points, rows,
                     table->coords.count, search->query);
    else
        knnd_query_set_points(search->query, table->type, chunk->queries.points, rows,
                              table->coords.count);
}

static bool counts_incomplete(const struct search *search)
{
    return !search->self && search->table->if_missing == NULL;
}

static bool ask(struct stream *stream, struct chunk *chunk)
{
    const struct search *search = stream->search;
    if (!fill(stream, chunk))
        return false;
    size_t rows = chunk->answers.rows;
    for (size_t row = 0; counts_incomplete(search) && row < rows; row++)
        stream->incomplete += !table_is_point(search->table, &chunk->queries, row);
    attach_rows(stream, chunk);
    knnd_query_set_first_row(search->query, stream->asked);
    if (chunk->queries.radii != NULL)
        knnd_query_set_radii(search->query, chunk->queries.radii);
    answers_attach(&chunk->answers, search->question, search->type, search->query);

    chunk->call = must(knnd_start_search(stream->client, search->query));
    stream->asked += rows;
    stream->ended = rows < stream->capacity;
    return wait_for(stream, NULL);
}

static bool collect(struct stream *stream, struct chunk *chunk)
{
    if (!wait_for(stream, chunk->call))
        return false;
    if (knnd_call_status(chunk->call) != KNND_OK)
        return !stream->unwritable && COMPLAIN("%s", knnd_call_error(chunk->call));
    knnd_call_free(chunk->call);
    chunk->call = NULL;
    return true;
}

static bool deliver(struct stream *stream, struct chunk *chunk)
{
    if (!collect(stream, chunk))
        return false;
    stream->answered += chunk->answers.rows;
    return scribe_give(&stream->scribe, &chunk->answers);
}

static bool flow(struct stream *stream)
{
    if (!scribe_open(&stream->scribe, stream->results))
        return false;
    bool ok = true;
    size_t used = stream->with_server + SCRIBE_BACKLOG;
    for (size_t asked = 0, delivered = 0; ok && (!stream->ended || delivered < asked);) {
        if (!stream->ended && asked - delivered < stream->with_server)
            ok = ask(stream, &stream->ring[asked++ % used]);
        else
            ok = deliver(stream, &stream->ring[delivered++ % used]);
    }
    return scribe_close(&stream->scribe) && ok;
}

static bool on_lists(const knnd_lists *lists, void *context)
{
    struct stream *stream = context;
    stream->unwritable = !results_write_lists(stream->results, lists, stream->ring[0].answers.kept);
    stream->answered = lists->first_row + lists->rows;
    start_waiting(stream);
    return !stream->unwritable;
}

/* No chunk could hold lists, so they are written as they come, and only one chunk is under way. */
static bool flow_lists(struct stream *stream)
{
    const struct search *search = stream->search;
    struct chunk *chunk = &stream->ring[0];
    knnd_query_set_list_output(search->query, question_detail(search->question), search->type,
                               on_lists, stream);
    bool ok = true;
    while (ok && !stream->ended)
        ok = ask(stream, chunk) && collect(stream, chunk) &&
             results_write(stream->results, &chunk->answers);
    return ok;
}

static size_t point_size(const struct search *search)
{
    return search->table != NULL ? table_row_size(search->table) : 0;
}

static size_t radius_size(const struct search *search)
{
    return search->table != NULL && search->table->radius_column != NO_COLUMN ? sizeof(double) : 0;
}

static size_t capacity_for(const struct search *search)
{
    enum kind kind = search->question->kind;
    size_t by_results = portions[kind].results / MAX(search->question->k, 1);
    size_t by_bytes = portions[kind].bytes / MAX(point_size(search) + radius_size(search), 1);
    return MIN(portions[kind].rows, MAX(MIN(by_results, by_bytes), 1));
}

/* Returns the one block that holds every chunk. It asks for huge pages, because faulting in small
 * ones takes an eighth of the time of a million queries. */
static void *allocate_ring(struct stream *stream, size_t chunks)
{
    const struct search *search = stream->search;
    size_t rows = roundup(stream->capacity, 2); /* which keeps doubles aligned */
    size_t answers = answers_size(search->question, search->type, rows);
    size_t radii = rows * radius_size(search);
    size_t each = answers + radii + rows * point_size(search);

    char *block = must(pages_allocate(roundup(MAX(chunks * each, 1), HUGE_PAGE)));
    for (size_t i = 0; i < chunks; i++) {
        char *start = block + i * each;
        stream->ring[i] = (struct chunk){
            .answers = answers_place(search->question, search->type, rows, start),
            .queries.radii = radii > 0 ? (void *)(start + answers) : NULL,
            .queries.points = start + answers + radii,
        };
        struct chunk *chunk = &stream->ring[i];
        if (search->table != NULL && search->table->kept.count > 0)
            chunk->queries.kept = chunk->answers.kept = &chunk->kept;
        if (dtype_is_textual(search->type))
            chunk->queries.texts = &chunk->texts;
    }
    return block;
}

static void say_skipped(const struct stream *stream)
{
    const struct search *search = stream->search;
    if (search->self)
        return;
    uint64_t missing =
        counts_incomplete(search) ? stream->incomplete - search->table->rows_withheld : 0;
    if (missing > 0)
        say("skipped %" PRIu64 " %s with a missing coordinate", missing,
            missing == 1 ? "query" : "queries");
    table_report_withheld(search->table);
}

static bool answer_all(const struct server *server, struct search *search, struct results *results)
{
    if (!results_expect(results, search))
        return false;

    struct stream stream = {
        .client = server->client,
        .timeout = server->timeout,
        .search = search,
        .results = results,
        .with_server = knnd_index_placement(search->index) == KNND_STREAMED ? WITH_STREAMING_SERVER
                                                                            : WITH_SERVER,
        .capacity = capacity_for(search),
    };
    bool lists = search->question->kind == LISTS;
    void *block = allocate_ring(&stream, lists ? 1 : stream.with_server + SCRIBE_BACKLOG);
    knnd_set_timeout(stream.client, 0);
    console_hold();
    bool ok = lists ? flow_lists(&stream) : flow(&stream);
    console_release();
    if (ok)
        say_skipped(&stream);
    for (size_t i = 0; i < RING; i++) {
        knnd_call_free(stream.ring[i].call);
        passthrough_free(&stream.ring[i].kept);
        text_rows_free(&stream.ring[i].texts);
        items_free(&stream.ring[i].items);
    }
    free(block);
    return ok;
}

bool command_query(struct server *server, const struct options *options)
{
    struct results results;
    struct search search = {0};
    bool ok = results_open(&results, options) && search_open(&search, server, options) &&
              answer_all(server, &search, &results) && results_publish(&results);
    search_close(&search);
    results_close(&results);
    return ok;
}
