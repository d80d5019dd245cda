/* knn query: streams the queries through a ring of chunks, so that reading, searching and writing
 * overlap, and a file of any size takes the same memory. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/scribe.h"
#include "proto/util/clock.h"
#include "proto/util/pages.h"

#define WITH_SERVER 20 /* chunks */
#define RING (WITH_SERVER + SCRIBE_BACKLOG)
#define CHUNK_ROWS ((size_t)1 << 13)
#define CHUNK_RESULTS ((size_t)1 << 17)
#define CHUNK_BYTES ((size_t)1 << 19)

struct chunk {
    void *points;
    struct answers answers;
    knnd_call *call;
};

struct stream {
    knnd_client *client;
    double timeout;
    struct search *search;
    struct results *results;
    struct scribe scribe;
    struct chunk ring[RING];
    size_t capacity;          /* of a chunk, in rows */
    uint64_t asked, answered; /* rows */
    bool ended;
};

static bool ask(struct stream *stream, struct chunk *chunk)
{
    struct search *search = stream->search;
    struct table *table = search->table;
    struct answers *answers = &chunk->answers;
    if (table == NULL) {
        answers->rows = MIN(stream->capacity, knnd_index_rows(search->index) - stream->asked);
        knnd_query_set_own_rows(search->query, stream->asked, answers->rows);
    } else if (table_read(table, chunk->points, stream->capacity, &answers->rows)) {
        knnd_query_set_points(search->query, table->type, chunk->points, answers->rows,
                              table->dimensions);
        knnd_query_set_first_row(search->query, stream->asked);
    } else {
        return false;
    }
    knnd_query_set_output(search->query, answers->ids, search->type, answers->distances,
                          answers->counts);
    chunk->call = must(knnd_start_search(stream->client, search->query));
    stream->asked += answers->rows;
    stream->ended = answers->rows < stream->capacity;
    knnd_process(stream->client);
    return true;
}

static void show_progress(const struct stream *stream)
{
    const struct search *search = stream->search;
    double read = search->table != NULL
                      ? table_progress(search->table)
                      : (double)stream->asked / (double)MAX(knnd_index_rows(search->index), 1);
    progress_show(read * (double)stream->answered / (double)MAX(stream->asked, 1),
                  "answered %" PRIu64 " queries", stream->answered);
}

/* Only this counts towards the time-out: time spent on a slow pipe is not the server's fault. */
static bool await(const struct stream *stream, const knnd_call *call)
{
    uint64_t deadline =
        stream->timeout > 0 ? clock_now() + (uint64_t)(stream->timeout * SECOND) : NEVER;
    while (knnd_call_status(call) == KNND_PENDING) {
        struct pollfd watch = {knnd_poll_fd(stream->client), knnd_poll_events(stream->client), 0};
        if (poll(&watch, 1, milliseconds_until(deadline)) == 0)
            return COMPLAIN("timed out waiting for the server");
        knnd_process(stream->client);
    }
    return knnd_call_status(call) == KNND_OK || COMPLAIN("%s", knnd_call_error(call));
}

static bool deliver(struct stream *stream, struct chunk *chunk)
{
    /* Results on a terminal show their own progress, and a bar would land among them. */
    if (stream->answered == 0 || !stream->results->on_terminal)
        show_progress(stream);
    if (!await(stream, chunk->call))
        return false;
    knnd_call_free(chunk->call);
    chunk->call = NULL;
    stream->answered += chunk->answers.rows;
    return scribe_give(&stream->scribe, &chunk->answers);
}

static bool flow(struct stream *stream)
{
    if (!scribe_open(&stream->scribe, stream->results))
        return false;
    bool ok = true;
    for (size_t asked = 0, delivered = 0; ok && (!stream->ended || delivered < asked);) {
        if (!stream->ended && asked - delivered < WITH_SERVER)
            ok = ask(stream, &stream->ring[asked++ % RING]);
        else
            ok = deliver(stream, &stream->ring[delivered++ % RING]);
    }
    return scribe_close(&stream->scribe) && ok;
}

/* Returns the one block that holds every chunk. It asks for huge pages, because faulting in small
 * ones takes an eighth of the time of a million queries. */
static void *allocate_ring(struct stream *stream, size_t row_size)
{
    size_t rows = roundup(stream->capacity, 2); /* which keeps doubles aligned */
    size_t ids = rows * stream->results->k * sizeof(int64_t);
    size_t distances = rows * stream->results->k * real_size(stream->search->type);
    size_t counts = rows * sizeof(uint32_t);
    size_t each = ids + distances + counts + rows * row_size;

    char *block = must(pages_allocate(roundup(RING * each, HUGE_PAGE)));
    for (size_t i = 0; i < RING; i++) {
        char *start = block + i * each;
        stream->ring[i] = (struct chunk){
            .answers.ids = (void *)start,
            .answers.distances = start + ids,
            .answers.counts = (void *)(start + ids + distances),
            .points = start + ids + distances + counts,
        };
    }
    return block;
}

static bool answer_all(const struct server *server, struct search *search, struct results *results)
{
    const struct table *table = search->table;
    if (!results_expect(results, search->type,
                        table != NULL ? table->rows : knnd_index_rows(search->index)))
        return false;

    size_t row_size = table != NULL ? table_row_size(table) : 0;
    size_t fitting = MIN(CHUNK_RESULTS / results->k, CHUNK_BYTES / MAX(row_size, 1));
    struct stream stream = {
        .client = server->client,
        .timeout = server->timeout,
        .search = search,
        .results = results,
        .capacity = MIN(CHUNK_ROWS, MAX(fitting, 1)),
    };
    void *block = allocate_ring(&stream, row_size);
    knnd_set_timeout(stream.client, 0);
    console_hold();
    bool ok = flow(&stream);
    console_release();
    for (size_t i = 0; i < RING; i++)
        knnd_call_free(stream.ring[i].call);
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
