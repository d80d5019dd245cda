#include "client/cli/bench/crew.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/random.h"
#include "client/formats/console.h"

/* At a set rate, requests queue here once each connection has this many under way, or once their
 * answers would take this much memory. Their time counts meanwhile. */
#define FLIGHTS_PER_CALLER 256
#define ANSWER_BYTES ((size_t)1 << 30)
#define EVENTS 256
/* A crew that is behind reads after so many requests: an answer's time counts until it is read. */
#define BURST 256
/* How often silent connections are checked against --timeout. */
#define SWEEP_TIME (50 * MILLISECOND)

struct caller {
    knnd_client *client;
    short events; /* that epoll watches for */
};

/* Where a request is kept while it is under way. */
struct berth {
    struct list link;
    struct crew *crew;
    struct caller *caller;
    uint64_t due;
    struct flight flight;
};

struct crew {
    struct plan *plan;
    size_t nth;
    pthread_t thread;
    int epoll, timer;
    knnd_query *query;
    struct caller *callers;
    size_t caller_count, next_caller;
    struct list flying, landed;
    size_t flights, most_flights;

    uint64_t start, end;
    uint64_t alarm; /* that the timer is set for */
    size_t sent, answered;
    uint64_t found;
    float *latencies;
    size_t capacity;
    uint64_t random;
};

static void fail(struct crew *crew, const char *why)
{
    if (!atomic_exchange(&crew->plan->failed, true))
        say("%s", why);
}

/* Where its share of `count` things starts, and ends. */
static size_t share_start(const struct crew *crew, size_t count)
{
    return count * crew->nth / crew->plan->crews;
}

static size_t share_end(const struct crew *crew, size_t count)
{
    return count * (crew->nth + 1) / crew->plan->crews;
}

/* ---- Answers ---- */

/* Of the crew's share of the witnesses. */
static size_t places_of(const struct crew *crew)
{
    return share_end(crew, WITNESSES) - share_start(crew, WITNESSES);
}

static void record(struct crew *crew, struct berth *berth, uint64_t now)
{
    if (crew->answered == crew->capacity) {
        crew->capacity = 2 * crew->capacity + 4096;
        crew->latencies = must(reallocarray(crew->latencies, crew->capacity, sizeof(float)));
    }
    crew->latencies[crew->answered++] = (float)(now - berth->due) / MICROSECOND;
    flight_land(&berth->flight);
    crew->found += berth->flight.found;

    /* The first request fills what it can of the sample, and each later one has a fair chance of a
     * place in it. */
    struct witness *kept = crew->plan->witnesses + share_start(crew, WITNESSES);
    size_t places = places_of(crew);
    size_t chosen = random_below(&crew->random, MAX(crew->answered, places));
    for (size_t place = 0; crew->answered == 1 && place < berth->flight.watched; place++)
        witness_swap(&kept[place], &berth->flight.witnesses[place]);
    if (crew->answered > 1 && chosen < places)
        witness_swap(&kept[chosen], &berth->flight.witnesses[0]);
}

static void launch(struct crew *crew, struct caller *caller, uint64_t due);

static void on_answer(knnd_call *call, void *context)
{
    struct berth *berth = context;
    struct crew *crew = berth->crew;
    uint64_t now = clock_now();
    if (knnd_call_status(call) != KNND_OK) {
        fail(crew, knnd_call_error(call));
        return;
    }
    record(crew, berth, now);
    list_remove(&berth->link);
    list_prepend(&crew->landed, &berth->link);
    if (crew->plan->rate == 0 && now < crew->end && !crew->plan->failed)
        launch(crew, berth->caller, now);
}

/* ---- Requests ---- */

static void watch(struct crew *crew, struct caller *caller)
{
    short events = knnd_poll_events(caller->client);
    int fd = knnd_poll_fd(caller->client);
    if (events == caller->events || fd < 0)
        return;
    struct epoll_event event = {EPOLLIN | (events & POLLOUT ? EPOLLOUT : 0), {.ptr = caller}};
    if (epoll_ctl(crew->epoll, caller->events == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, &event) < 0)
        fail(crew, strerror(errno));
    caller->events = events;
}

static struct berth *take_berth(struct crew *crew)
{
    const struct workload *workload = crew->plan->workload;
    if (list_empty(&crew->landed)) {
        struct berth *berth = allocate(1, sizeof *berth);
        berth->crew = crew;
        flight_init(&berth->flight, workload, workload->options->request_size);
        list_append(&crew->landed, &berth->link);
        crew->flights++;
    }
    struct list *link = crew->landed.next;
    list_remove(link);
    list_append(&crew->flying, link);
    return CONTAINER_OF(link, struct berth, link);
}

/* The number of its next request, among those of all crews. */
static size_t next_turn(const struct crew *crew)
{
    return crew->sent * crew->plan->crews + crew->nth;
}

static void launch(struct crew *crew, struct caller *caller, uint64_t due)
{
    struct berth *berth = take_berth(crew);
    struct flight *flight = &berth->flight;
    size_t rows = flight->answers.rows;
    berth->caller = caller;
    berth->due = due;
    flight_plan(flight, next_turn(crew) % (crew->plan->workload->rows / rows) * rows,
                crew->answered == 0 ? MIN(places_of(crew), rows) : 1,
                random_below(&crew->random, rows));
    crew->sent++;

    flight_start(flight, caller->client, crew->query);
    if (knnd_call_status(flight->call) == KNND_PENDING)
        knnd_call_notify(flight->call, on_answer, berth);
    else
        fail(crew, knnd_call_error(flight->call));
    watch(crew, caller);
}

/* Sends what is due at the set rate. Returns when more will be, or NEVER if that is not what the
 * crew waits for. */
static uint64_t launch_due(struct crew *crew)
{
    const struct plan *plan = crew->plan;
    for (size_t sent = 0; next_turn(crew) < plan->requests && !plan->failed; sent++) {
        uint64_t due = crew->start + (uint64_t)((double)next_turn(crew) / plan->rate * SECOND);
        uint64_t now = clock_now();
        if (now < due || sent == BURST)
            return due;
        bool is_full = list_empty(&crew->landed) && crew->flights == crew->most_flights;
        if (is_full || (now >= crew->end && !list_empty(&crew->flying)))
            break;
        launch(crew, &crew->callers[crew->next_caller], due);
        if (++crew->next_caller == crew->caller_count)
            crew->next_caller = 0;
    }
    return NEVER;
}

/* ---- The thread ---- */

/* epoll_wait() counts only in milliseconds. Setting the timer also silences it. */
static void set_alarm(struct crew *crew, uint64_t alarm)
{
    if (alarm == crew->alarm)
        return;
    crew->alarm = alarm;
    struct itimerspec when = {0};
    if (alarm != NEVER)
        when.it_value = (struct timespec){(time_t)(alarm / SECOND), (long)(alarm % SECOND)};
    timerfd_settime(crew->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void attend(struct crew *crew, struct caller *caller)
{
    if (knnd_process(caller->client) != KNND_OK)
        fail(crew, knnd_error(caller->client));
    watch(crew, caller);
}

/* Returns when to sweep again. */
static uint64_t sweep(struct crew *crew)
{
    if (crew->plan->workload->options->timeout == 0)
        return NEVER;
    for (size_t i = 0; i < crew->caller_count; i++) {
        if (knnd_poll_timeout(crew->callers[i].client) == 0)
            attend(crew, &crew->callers[i]);
    }
    return clock_now() + SWEEP_TIME;
}

static void *work(void *context)
{
    struct crew *crew = context;
    const struct plan *plan = crew->plan;
    crew->start = clock_now();
    crew->end = crew->start + (uint64_t)(plan->seconds * SECOND);
    for (size_t i = 0; plan->rate == 0 && i < crew->caller_count; i++)
        launch(crew, &crew->callers[i], clock_now());

    uint64_t next_sweep = 0;
    for (bool sending = true;;) {
        uint64_t now = clock_now();
        if (now >= next_sweep)
            next_sweep = sweep(crew);
        uint64_t due = sending ? launch_due(crew) : NEVER;
        sending = now < crew->end;
        if (plan->failed || (due == NEVER && list_empty(&crew->flying)))
            return NULL;

        set_alarm(crew, MIN(due, next_sweep));
        struct epoll_event events[EVENTS];
        int count = epoll_wait(crew->epoll, events, EVENTS, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr != NULL)
                attend(crew, events[i].data.ptr);
        }
    }
}

void crew_start(struct crew *crew)
{
    crew->sent = crew->answered = crew->found = 0;
    if (pthread_create(&crew->thread, NULL, work, crew) != 0) {
        say("cannot start a thread");
        exit(EXIT_FAILURE);
    }
}

void crew_join(struct crew *crew, struct outcome *outcome)
{
    pthread_join(crew->thread, NULL);
    if (crew->answered == 0)
        return;
    outcome->latencies =
        must(reallocarray(outcome->latencies, outcome->requests + crew->answered, sizeof(float)));
    memcpy(outcome->latencies + outcome->requests, crew->latencies, crew->answered * sizeof(float));
    outcome->requests += crew->answered;
    outcome->found += crew->found;
}

/* ---- Setting up ---- */

static size_t most_flights(const struct crew *crew, size_t callers)
{
    const struct options *options = crew->plan->workload->options;
    size_t bytes =
        sizeof(struct berth) + answers_size(&options->question, KNND_F64, options->request_size);
    size_t affordable = ANSWER_BYTES / crew->plan->crews / bytes;
    return MAX(callers, MIN(callers * FLIGHTS_PER_CALLER, affordable));
}

struct crew *crew_open(struct plan *plan, size_t nth, const struct server *server)
{
    const struct options *options = plan->workload->options;
    struct crew *crew = allocate(1, sizeof *crew);
    *crew = (struct crew){.plan = plan, .nth = nth, .alarm = NEVER, .random = nth};
    list_init(&crew->flying);
    list_init(&crew->landed);
    crew->query = question_query(&options->question, plan->workload->search->index);

    crew->epoll = epoll_create1(EPOLL_CLOEXEC);
    crew->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    struct epoll_event ring = {.events = EPOLLIN};
    if (crew->epoll < 0 || crew->timer < 0 ||
        epoll_ctl(crew->epoll, EPOLL_CTL_ADD, crew->timer, &ring) < 0)
        fail(crew, strerror(errno));

    size_t callers =
        share_end(crew, options->connections) - share_start(crew, options->connections);
    crew->callers = allocate(callers, sizeof *crew->callers);
    crew->most_flights = most_flights(crew, callers);
    while (crew->caller_count < callers && !plan->failed) {
        struct caller *caller = &crew->callers[crew->caller_count++];
        if ((caller->client = server_connect(server)) == NULL)
            plan->failed = true;
    }
    return crew;
}

void crew_close(struct crew *crew)
{
    list_splice(&crew->landed, &crew->flying);
    LIST_EACH (link, &crew->landed) {
        struct berth *berth = CONTAINER_OF(link, struct berth, link);
        flight_clear(&berth->flight);
        free(berth);
    }
    for (size_t i = 0; i < crew->caller_count; i++)
        knnd_client_free(crew->callers[i].client);
    close(crew->timer);
    close(crew->epoll);
    knnd_query_free(crew->query);
    free(crew->callers);
    free(crew->latencies);
    free(crew);
}
