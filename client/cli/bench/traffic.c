#include "client/cli/bench/traffic.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/console.h"
#include "proto/util/clock.h"
#include "proto/util/cores.h"
#include "proto/util/random.h"

#define WITNESSES 64

struct caller {
    knnd_client *client;
    knnd_query *query;
    knnd_call *call;
    struct answers answers;
    size_t first_row;
    uint64_t started;
};

struct traffic {
    const struct workload *workload;
    uint64_t end;
    _Atomic uint64_t turns;
    atomic_bool failed;

    pthread_mutex_t lock; /* for the rest */
    struct outcome *outcome;
    size_t capacity; /* of its latencies */
    uint64_t random;
};

/* A thread, and the callers that it serves. */
struct crew {
    struct traffic *traffic;
    struct caller *callers;
    size_t count;
    pthread_t thread;
};

static void start_request(struct traffic *traffic, struct caller *caller)
{
    const struct workload *workload = traffic->workload;
    const struct table *table = workload->search->table;
    size_t rows = caller->answers.rows;
    caller->first_row = traffic->turns++ % (workload->rows / rows) * rows;
    knnd_query_set_points(caller->query, table->type,
                          workload->points + caller->first_row * table_row_size(table), rows,
                          table->dimensions);
    knnd_query_set_first_row(caller->query, caller->first_row);
    caller->started = clock_now();
    caller->call = must(knnd_start_search(caller->client, caller->query));
}

static void keep_witness(struct traffic *traffic, const struct caller *caller, size_t place)
{
    struct witnesses *kept = &traffic->outcome->witnesses;
    size_t k = traffic->workload->options->k, size = k * real_size(traffic->workload->search->type);
    size_t row = random_below(&traffic->random, caller->answers.rows);
    kept->queries[place] = caller->first_row + row;
    memcpy(kept->answers.ids + place * k, caller->answers.ids + row * k, k * sizeof(int64_t));
    memcpy((char *)kept->answers.distances + place * size,
           (char *)caller->answers.distances + row * size, size);
}

static void record(struct traffic *traffic, const struct caller *caller, uint64_t now)
{
    struct outcome *outcome = traffic->outcome;
    pthread_mutex_lock(&traffic->lock);
    if (outcome->requests == traffic->capacity) {
        traffic->capacity = 2 * traffic->capacity + 4096;
        outcome->latencies =
            must(reallocarray(outcome->latencies, traffic->capacity, sizeof(float)));
    }
    outcome->latencies[outcome->requests++] = (float)(now - caller->started) / 1000;

    /* The first request fills the sample, and each later one has a fair chance of a place in it. */
    for (size_t place = 0; outcome->requests == 1 && place < WITNESSES; place++)
        keep_witness(traffic, caller, place);
    size_t place = random_below(&traffic->random, MAX(outcome->requests, WITNESSES));
    if (place < WITNESSES)
        keep_witness(traffic, caller, place);
    pthread_mutex_unlock(&traffic->lock);
}

/* Returns whether it has a request under way. */
static bool attend(struct traffic *traffic, struct caller *caller)
{
    while (knnd_call_status(caller->call) != KNND_PENDING) {
        uint64_t now = clock_now();
        if (knnd_call_status(caller->call) == KNND_OK)
            record(traffic, caller, now);
        else if (!atomic_exchange(&traffic->failed, true))
            say("%s", knnd_call_error(caller->call));
        knnd_call_free(caller->call);
        caller->call = NULL;
        if (now >= traffic->end || traffic->failed)
            return false;
        start_request(traffic, caller);
    }
    return true;
}

static void *work(void *context)
{
    struct crew *crew = context;
    struct pollfd *watches = allocate(crew->count, sizeof *watches);
    for (size_t i = 0; i < crew->count; i++)
        start_request(crew->traffic, &crew->callers[i]);

    for (bool busy = true; busy;) {
        int timeout = -1;
        busy = false;
        for (size_t i = 0; i < crew->count; i++) {
            struct caller *caller = &crew->callers[i];
            if (watches[i].revents != 0 ||
                (caller->call != NULL && knnd_poll_timeout(caller->client) == 0))
                knnd_process(caller->client);
            watches[i] = (struct pollfd){.fd = -1};
            if (caller->call == NULL || !attend(crew->traffic, caller))
                continue;
            busy = true;
            watches[i] =
                (struct pollfd){knnd_poll_fd(caller->client), knnd_poll_events(caller->client), 0};
            timeout = (int)MIN((unsigned)timeout, (unsigned)knnd_poll_timeout(caller->client));
        }
        if (busy)
            poll(watches, crew->count, timeout);
    }
    free(watches);
    return NULL;
}

/* Leaves half of the cores to a server on the same host. */
static size_t crews_for(size_t callers)
{
    return MIN(callers, MAX(cores_available() / 2, 1));
}

static void run_crews(struct traffic *traffic, struct caller *callers, size_t count, double seconds)
{
    size_t crew_count = crews_for(count);
    struct crew *crews = allocate(crew_count, sizeof *crews);
    traffic->outcome->requests = 0;
    uint64_t start = clock_now();
    traffic->end = start + (uint64_t)(seconds * SECOND);
    for (size_t i = 0; i < crew_count; i++) {
        size_t first = count * i / crew_count;
        crews[i] = (struct crew){traffic, callers + first, count * (i + 1) / crew_count - first, 0};
        if (pthread_create(&crews[i].thread, NULL, work, &crews[i]) != 0) {
            say("cannot start a thread");
            exit(EXIT_FAILURE);
        }
    }
    for (size_t i = 0; i < crew_count; i++)
        pthread_join(crews[i].thread, NULL);
    traffic->outcome->seconds = (double)(clock_now() - start) / SECOND;
    free(crews);
}

static bool open_caller(struct caller *caller, const struct server *server,
                        const struct workload *workload)
{
    const struct options *options = workload->options;
    const struct search *search = workload->search;
    caller->client = server_connect(server);
    caller->answers = answers_allocate(options->request_size, options->k, search->type);
    caller->query = must(knnd_query_new(options->name, options->k));
    knnd_query_set_generation(caller->query, knnd_index_generation(search->index));
    knnd_query_set_output(caller->query, caller->answers.ids, search->type,
                          caller->answers.distances, caller->answers.counts);
    return caller->client != NULL;
}

bool traffic_run(const struct server *server, const struct workload *workload,
                 struct outcome *outcome)
{
    const struct options *options = workload->options;
    *outcome = (struct outcome){
        .witnesses = {allocate(WITNESSES, sizeof(size_t)),
                      answers_allocate(WITNESSES, options->k, workload->search->type)},
    };
    struct traffic traffic = {
        .workload = workload, .lock = PTHREAD_MUTEX_INITIALIZER, .outcome = outcome};
    struct caller *callers = allocate(options->connections, sizeof *callers);
    size_t count = 0;
    while (count < options->connections && !traffic.failed)
        traffic.failed = !open_caller(&callers[count++], server, workload);

    if (!traffic.failed)
        run_crews(&traffic, callers, count, 0); /* one request each, to warm up */
    if (!traffic.failed)
        run_crews(&traffic, callers, count, options->seconds);

    for (size_t i = 0; i < count; i++) {
        knnd_client_free(callers[i].client);
        knnd_query_free(callers[i].query);
        answers_free(&callers[i].answers);
    }
    free(callers);
    return !traffic.failed;
}

void outcome_free(struct outcome *outcome)
{
    free(outcome->latencies);
    free(outcome->witnesses.queries);
    answers_free(&outcome->witnesses.answers);
}
