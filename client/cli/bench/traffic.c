/* The benchmark's load generator. Each worker thread runs an epoll loop over its share of the
 * connections, and the workers write nothing in common but the flag for a failure. */
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/resources.h"
#include "client/cli/bench/bench.h"
#include "client/formats/console.h"

/* What the workers send, and for how long. Of n workers, each makes every nth request. */
struct schedule {
    const struct bench_workload *workload;
    size_t workers;
    double seconds;
    double rate;     /* 0 keeps one request under way on each connection */
    size_t requests; /* that are due in that time at that rate */
    struct sampled_answer *samples;
    atomic_bool failed;
};

/* At a set rate, requests queue here once each connection has this many under way, or once their
 * answers would take this much memory. Their time counts meanwhile. */
#define SLOTS_PER_CONNECTION 256
#define ANSWER_BYTES ((size_t)1 << 30)
#define EVENTS 256
/* A late worker stops to read after this many requests, since unread answers gain latency. */
#define BURST 256
/* How often silent connections are checked against --timeout. */
#define TIMEOUT_CHECK_INTERVAL (50 * MILLISECOND)

struct bench_conn {
    knnd_client *client;
    short events; /* that epoll watches for */
};

/* Where a request is kept while it is under way. */
struct request_slot {
    struct list link;
    struct worker *worker;
    struct bench_conn *connection;
    uint64_t due;
    struct bench_request request;
};

struct worker {
    struct schedule *schedule;
    size_t nth;
    struct job job;
    int epoll, timer;
    knnd_query *query;
    struct bench_conn *connections;
    size_t connection_count, next_connection;
    struct list in_flight, free_slots;
    size_t slot_count, max_slots;

    uint64_t start, end;
    uint64_t timer_due; /* that the timer is set for */
    size_t sent, answered;
    uint64_t found;
    struct buffer latencies;
    uint64_t random;
};

static void fail(struct worker *worker, const char *why)
{
    if (!atomic_exchange(&worker->schedule->failed, true))
        say("%s", why);
}

/* The start and the size of the worker's share of `count` things. */
static size_t share_start(const struct worker *worker, size_t count)
{
    return count * worker->nth / worker->schedule->workers;
}

static size_t share_size(const struct worker *worker, size_t count)
{
    return count * (worker->nth + 1) / worker->schedule->workers - share_start(worker, count);
}

/* ---- Answers ---- */

static void record(struct worker *worker, struct request_slot *slot, uint64_t now)
{
    buffer_add(&worker->latencies, &(float){(float)(now - slot->due) / MICROSECOND}, sizeof(float));
    worker->answered++;
    request_finish(&slot->request);
    worker->found += slot->request.found;

    /* Reservoir sampling. The first request fills what it can, in case no more are answered. */
    struct sampled_answer *kept = worker->schedule->samples + share_start(worker, MAX_SAMPLES);
    size_t places = share_size(worker, MAX_SAMPLES);
    size_t chosen = random_below(&worker->random, MAX(worker->answered, places));
    for (size_t place = 0; worker->answered == 1 && place < slot->request.sample_count; place++)
        sampled_answer_swap(&kept[place], &slot->request.samples[place]);
    if (worker->answered > 1 && chosen < places)
        sampled_answer_swap(&kept[chosen], &slot->request.samples[0]);
}

static void send_request(struct worker *worker, struct bench_conn *connection, uint64_t due);

static void on_answer(knnd_call *call, void *context)
{
    struct request_slot *slot = context;
    struct worker *worker = slot->worker;
    uint64_t now = clock_now();
    if (knnd_call_status(call) != KNND_OK) {
        fail(worker, knnd_call_error(call));
        return;
    }
    record(worker, slot, now);
    list_remove(&slot->link);
    list_prepend(&worker->free_slots, &slot->link);
    if (worker->schedule->rate == 0 && now < worker->end && !worker->schedule->failed)
        send_request(worker, slot->connection, now);
}

/* ---- Requests ---- */

static void update_epoll(struct worker *worker, struct bench_conn *connection)
{
    short events = knnd_poll_events(connection->client);
    int fd = knnd_poll_fd(connection->client);
    if (events == connection->events || fd < 0)
        return;
    struct epoll_event event = {EPOLLIN | (events & POLLOUT ? EPOLLOUT : 0), {.ptr = connection}};
    if (epoll_ctl(worker->epoll, connection->events == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd,
                  &event) < 0)
        fail(worker, strerror(errno));
    connection->events = events;
}

static struct request_slot *take_slot(struct worker *worker)
{
    const struct bench_workload *workload = worker->schedule->workload;
    if (list_empty(&worker->free_slots)) {
        struct request_slot *slot = allocate(1, sizeof *slot);
        slot->worker = worker;
        request_init(&slot->request, workload, workload->options->request_size);
        list_append(&worker->free_slots, &slot->link);
        worker->slot_count++;
    }
    struct list *link = worker->free_slots.next;
    list_remove(link);
    list_append(&worker->in_flight, link);
    return CONTAINER_OF(link, struct request_slot, link);
}

/* The number of the worker's next request, among those of all workers. */
static size_t next_request_number(const struct worker *worker)
{
    return worker->sent * worker->schedule->workers + worker->nth;
}

static void send_request(struct worker *worker, struct bench_conn *connection, uint64_t due)
{
    struct request_slot *slot = take_slot(worker);
    struct bench_request *request = &slot->request;
    size_t rows = request->answers.rows;
    slot->connection = connection;
    slot->due = due;
    request_prepare(request,
                    next_request_number(worker) % (worker->schedule->workload->rows / rows) * rows,
                    worker->answered == 0 ? MIN(share_size(worker, MAX_SAMPLES), rows) : 1,
                    random_below(&worker->random, rows));
    worker->sent++;

    request_start(request, connection->client, worker->query);
    if (knnd_call_status(request->call) == KNND_PENDING)
        knnd_call_notify(request->call, on_answer, slot);
    else
        fail(worker, knnd_call_error(request->call));
    update_epoll(worker, connection);
}

/* Sends what is due at the set rate. Returns when more will be, or NEVER if that is not what the
 * worker waits for. */
static uint64_t send_due_requests(struct worker *worker)
{
    const struct schedule *schedule = worker->schedule;
    for (size_t sent = 0; next_request_number(worker) < schedule->requests && !schedule->failed;
         sent++) {
        uint64_t due = worker->start +
                       (uint64_t)((double)next_request_number(worker) / schedule->rate * SECOND);
        uint64_t now = clock_now();
        if (now < due || sent == BURST)
            return due;
        bool is_full = list_empty(&worker->free_slots) && worker->slot_count == worker->max_slots;
        if (is_full || (now >= worker->end && !list_empty(&worker->in_flight)))
            break;
        send_request(worker, &worker->connections[worker->next_connection], due);
        if (++worker->next_connection == worker->connection_count)
            worker->next_connection = 0;
    }
    return NEVER;
}

/* ---- The thread ---- */

/* epoll_wait() counts only in milliseconds. Setting the timer also silences it. */
static void set_timer(struct worker *worker, uint64_t timer_due)
{
    if (timer_due == worker->timer_due)
        return;
    worker->timer_due = timer_due;
    struct itimerspec when = {0};
    if (timer_due != NEVER)
        when.it_value = (struct timespec){(time_t)(timer_due / SECOND), (long)(timer_due % SECOND)};
    timerfd_settime(worker->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void process(struct worker *worker, struct bench_conn *connection)
{
    if (knnd_process(connection->client) != KNND_OK)
        fail(worker, knnd_error(connection->client));
    update_epoll(worker, connection);
}

/* Returns when to check again. */
static uint64_t check_timeouts(struct worker *worker)
{
    if (worker->schedule->workload->options->timeout == 0)
        return NEVER;
    for (size_t i = 0; i < worker->connection_count; i++) {
        if (knnd_poll_timeout(worker->connections[i].client) == 0)
            process(worker, &worker->connections[i]);
    }
    return clock_now() + TIMEOUT_CHECK_INTERVAL;
}

/* Follows the schedule as it is now, and fills the worker's share of the samples. */
static void worker_main(struct job *job)
{
    struct worker *worker = CONTAINER_OF(job, struct worker, job);
    const struct schedule *schedule = worker->schedule;
    worker->sent = worker->answered = worker->found = worker->latencies.size = 0;
    worker->start = clock_now();
    worker->end = worker->start + (uint64_t)(schedule->seconds * SECOND);
    for (size_t i = 0; schedule->rate == 0 && i < worker->connection_count; i++)
        send_request(worker, &worker->connections[i], clock_now());

    uint64_t next_check = 0;
    for (bool sending = true;;) {
        uint64_t now = clock_now();
        if (now >= next_check)
            next_check = check_timeouts(worker);
        uint64_t due = sending ? send_due_requests(worker) : NEVER;
        sending = now < worker->end;
        if (schedule->failed || (due == NEVER && list_empty(&worker->in_flight)))
            return;

        set_timer(worker, MIN(due, next_check));
        struct epoll_event events[EVENTS];
        int count = epoll_wait(worker->epoll, events, EVENTS, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr != NULL)
                process(worker, events[i].data.ptr);
        }
    }
}

/* ---- Setting up and running ---- */

static size_t max_slots(const struct worker *worker, size_t connections)
{
    const struct options *options = worker->schedule->workload->options;
    size_t bytes = sizeof(struct request_slot) +
                   answers_size(&options->question, KNND_F64, options->request_size);
    size_t affordable = ANSWER_BYTES / worker->schedule->workers / bytes;
    return MAX(connections, MIN(connections * SLOTS_PER_CONNECTION, affordable));
}

/* Connects the nth worker, and fails the schedule if it cannot. The schedule is borrowed. */
static struct worker *worker_open(struct schedule *schedule, size_t nth,
                                  const struct server_conn *server)
{
    const struct options *options = schedule->workload->options;
    struct worker *worker = allocate(1, sizeof *worker);
    *worker = (struct worker){.schedule = schedule, .nth = nth, .timer_due = NEVER, .random = nth};
    worker->job.run = worker_main;
    list_init(&worker->in_flight);
    list_init(&worker->free_slots);
    worker->query = question_query(&options->question, schedule->workload->search->index);

    worker->epoll = epoll_create1(EPOLL_CLOEXEC);
    worker->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    struct epoll_event timer_event = {.events = EPOLLIN};
    if (worker->epoll < 0 || worker->timer < 0 ||
        epoll_ctl(worker->epoll, EPOLL_CTL_ADD, worker->timer, &timer_event) < 0)
        fail(worker, strerror(errno));

    size_t connections = share_size(worker, options->connections);
    worker->connections = allocate(connections, sizeof *worker->connections);
    worker->max_slots = max_slots(worker, connections);
    while (worker->connection_count < connections && !schedule->failed) {
        struct bench_conn *connection = &worker->connections[worker->connection_count++];
        if ((connection->client = server_connect(server)) == NULL)
            schedule->failed = true;
    }
    return worker;
}

static void worker_close(struct worker *worker)
{
    list_splice(&worker->free_slots, &worker->in_flight);
    LIST_EACH (link, &worker->free_slots) {
        struct request_slot *slot = CONTAINER_OF(link, struct request_slot, link);
        request_clear(&slot->request);
        free(slot);
    }
    for (size_t i = 0; i < worker->connection_count; i++)
        knnd_client_free(worker->connections[i].client);
    close(worker->timer);
    close(worker->epoll);
    knnd_query_free(worker->query);
    free(worker->connections);
    free(worker->latencies.bytes);
    free(worker);
}

/* The requests of the whole run, of which the first is due at once; or 0 without a rate. */
static size_t requests_due(const struct options *options)
{
    return options->rate > 0 ? (size_t)fmax(round(options->rate * options->seconds), 1) : 0;
}

/* Half of the cores are left for a server on the same host. Each worker needs a connection, a
 * sample to fill, and a request to fill it from. */
static size_t worker_count(const struct options *options)
{
    size_t workers = MAX(cores_available() / 2, 1);
    workers = MIN(workers, MIN(options->connections, MAX_SAMPLES));
    return options->rate > 0 ? MIN(workers, requests_due(options)) : workers;
}

static void run_workers(struct schedule *schedule, struct worker **workers)
{
    struct pool *pool = pool_create((unsigned)schedule->workers);
    if (pool == NULL && !atomic_exchange(&schedule->failed, true))
        say("cannot start a thread");
    for (size_t i = 0; !schedule->failed && i < schedule->workers; i++)
        pool_submit(pool, &workers[i]->job);
    pool_finish(pool);
}

bool traffic_run(const struct server_conn *server, const struct bench_workload *workload,
                 struct measurement *measurement)
{
    const struct options *options = workload->options;
    *measurement = (struct measurement){0};
    struct schedule schedule = {
        .workload = workload, .workers = worker_count(options), .samples = measurement->samples};
    struct worker *workers[MAX_SAMPLES] = {0};
    size_t count = 0;
    for (; count < schedule.workers && !schedule.failed; count++)
        workers[count] = worker_open(&schedule, count, server);

    run_workers(&schedule, workers); /* one request on each connection, to warm up */
    schedule.seconds = options->seconds;
    schedule.rate = options->rate;
    schedule.requests = requests_due(options);
    uint64_t start = clock_now();
    run_workers(&schedule, workers);
    /* At a low rate, the last answer comes before the time is up. */
    measurement->seconds = fmax((double)(clock_now() - start) / SECOND, schedule.seconds);

    for (size_t i = 0; i < count; i++) {
        if (workers[i]->answered > 0)
            buffer_add(&measurement->latencies, workers[i]->latencies.bytes,
                       workers[i]->latencies.size);
        measurement->requests += workers[i]->answered;
        measurement->found += workers[i]->found;
        worker_close(workers[i]);
    }
    measurement->missed = schedule.rate > 0 ? schedule.requests - measurement->requests : 0;
    for (size_t i = 0; i < MAX_SAMPLES; i++) {
        if (measurement->samples[i].is_used)
            sampled_answer_swap(&measurement->samples[i],
                                &measurement->samples[measurement->sample_count++]);
    }
    return !schedule.failed;
}

void measurement_free(struct measurement *measurement)
{
    free(measurement->latencies.bytes);
    for (size_t i = 0; i < MAX_SAMPLES; i++)
        sampled_answer_free(&measurement->samples[i]);
}
