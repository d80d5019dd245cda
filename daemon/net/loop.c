#include "daemon/net/loop.h"

#include <sched.h>
#include <stdlib.h>

/* From the thread that listens. */
struct orders {
    bool has_policy;
    const struct error *outage;
    device_set hung;
    bool drain, stop;
};

struct loop {
    uv_loop_t uv;
    pthread_t thread;
    uv_async_t bell; /* for tasks that come home */
    uv_prepare_t before_poll;
    uv_idle_t awake; /* while this is active, polls do not sleep */
    uint64_t bedtime;
    struct loop_context context;
    struct connections connections;
    bool stopping;

    uv_async_t door;
    atomic_bool has_answered;
    pthread_mutex_t lock; /* for the rest */
    struct list arrivals;
    struct orders orders;
    struct access_policy policy;
};

/* ---- On its own thread ---- */

static void ring(struct mailbox *mailbox)
{
    uv_async_send(&CONTAINER_OF(mailbox, struct loop, context.mailbox)->bell);
}

/* The bell is the last handle, and stays until every task is home. */
static void finish_if_idle(struct loop *loop)
{
    uv_handle_t *bell = (uv_handle_t *)&loop->bell;
    if (loop->stopping && loop->context.mailbox.in_flight == 0 && !uv_is_closing(bell))
        uv_close(bell, NULL);
}

static void on_bell(uv_async_t *bell)
{
    struct loop *loop = bell->loop->data;
    sessions_deliver(&loop->context);
    finish_if_idle(loop);
}

static void each_connection(struct loop *loop, void (*act)(struct connection *))
{
    LIST_EACH (link, &loop->connections.all)
        act(CONTAINER_OF(link, struct connection, in_all));
}

static void suffer(struct loop *loop, const struct error *outage, device_set hung)
{
    LIST_EACH (link, &loop->connections.all) {
        struct connection *connection = CONTAINER_OF(link, struct connection, in_all);
        if (connection->state != CONNECTION_OPEN)
            continue;
        if (outage != NULL)
            session_fail_all(&connection->session, outage);
        else
            session_give_up_on(&connection->session, hung);
    }
}

static void stop(struct loop *loop)
{
    loop->stopping = true;
    each_connection(loop, connection_close);
    uv_close((uv_handle_t *)&loop->door, NULL);
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    uv_close((uv_handle_t *)&loop->awake, NULL);
    finish_if_idle(loop);
}

static void on_door(uv_async_t *door)
{
    struct loop *loop = door->loop->data;
    struct list arrivals;
    list_init(&arrivals);
    pthread_mutex_lock(&loop->lock);
    list_splice(&arrivals, &loop->arrivals);
    struct orders orders = loop->orders;
    loop->orders = (struct orders){.outage = orders.outage};
    if (orders.has_policy)
        loop->context.policy = loop->policy;
    pthread_mutex_unlock(&loop->lock);
    loop->has_answered = true;

    LIST_EACH (link, &arrivals) {
        struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        connection_open(&loop->connections, &loop->uv, arrival);
        free(arrival);
    }
    bool is_news = orders.outage != NULL && orders.outage != loop->context.outage;
    loop->context.outage = orders.outage;
    if (is_news || orders.hung != 0)
        suffer(loop, orders.outage, orders.hung);
    if (orders.has_policy)
        each_connection(loop, connection_review);
    connections_finish_user_checks(&loop->connections);
    if (orders.drain)
        each_connection(loop, connection_drain);
    if (orders.stop)
        stop(loop);
}

/* Work is mostly soon followed by more, and waking for that can take longer than a search. */
static bool expects_work(struct loop *loop, bool had_work, uint64_t now)
{
    if (had_work)
        loop->bedtime = now + loop->context.core->options.busy_poll;
    else if (now < loop->bedtime)
        sched_yield();
    return now < loop->bedtime;
}

static void stay_awake(uv_idle_t *handle)
{
    (void)handle;
}

static void on_before_poll(uv_prepare_t *handle)
{
    struct loop *loop = handle->loop->data;
    struct list *stirred = &loop->connections.stirred;
    bool had_work = !list_empty(stirred);
    loop_context_flush(&loop->context); /* so that the device works while we write */
    uint64_t now = loop->context.core->now();
    LIST_EACH (link, stirred)
        connection_attend(CONTAINER_OF(link, struct connection, in_stirred), now);
    loop_context_flush(&loop->context);

    if (expects_work(loop, had_work, now) || !list_empty(stirred))
        uv_idle_start(&loop->awake, stay_awake);
    else
        uv_idle_stop(&loop->awake);
}

static void *run(void *context)
{
    struct loop *loop = context;
    pthread_setname_np(pthread_self(), "knnd-loop");
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    return NULL;
}

/* ---- On the thread that listens ---- */

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    uv_close(handle, NULL);
}

/* Its thread has ended, or never began and so left handles open. */
static void destroy(struct loop *loop)
{
    uv_walk(&loop->uv, close_handle, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
    frame_reader_clear(&loop->connections.spare);
    user_checker_clear(&loop->connections.user_checker);
    loop_context_clear(&loop->context);
    free(loop);
}

/* Returns a libuv status. */
static int start(struct loops *loops, struct core *core, const struct access_policy *policy)
{
    struct loop *loop = malloc(sizeof *loop);
    if (loop == NULL)
        return UV_ENOMEM;
    *loop = (struct loop){
        .uv.data = loop,
        .connections.context = &loop->context,
        .has_answered = true,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    int status = uv_loop_init(&loop->uv);
    if (status < 0) {
        free(loop);
        return status;
    }
    list_init(&loop->arrivals);
    list_init(&loop->connections.all);
    list_init(&loop->connections.stirred);
    user_checker_init(&loop->connections.user_checker, &loop->door);
    loop_context_init(&loop->context, core, loops->count, policy, ring);
    uv_idle_init(&loop->uv, &loop->awake);
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_prepare_start(&loop->before_poll, on_before_poll);

    if ((status = uv_async_init(&loop->uv, &loop->bell, on_bell)) == 0 &&
        (status = uv_async_init(&loop->uv, &loop->door, on_door)) == 0)
        status = uv_translate_sys_error(pthread_create(&loop->thread, NULL, run, loop));
    if (status < 0)
        destroy(loop);
    else
        loops->each[loops->count++] = loop;
    return status;
}

bool loops_start(struct loops *loops, struct core *core, const struct access_policy *policy,
                 struct error *error)
{
    for (loops->count = 0; loops->count < core->options.loops;) {
        int status = start(loops, core, policy);
        if (status < 0)
            return FAIL(error, ERROR_NO_MEMORY, "cannot start event loop %u of %u (--loops): %s",
                        loops->count + 1, core->options.loops, uv_strerror(status));
    }
    return true;
}

/* Returns the loop, whose orders may be changed until knock(). */
static struct loop *approach(struct loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    return loop;
}

static void knock(struct loop *loop)
{
    uv_async_send(&loop->door); /* under the lock, or the door might be closed by then */
    pthread_mutex_unlock(&loop->lock);
}

void loops_assign(struct loops *loops, struct arrival *arrival)
{
    struct loop *chosen = loops->each[0];
    for (unsigned i = 1; i < loops->count; i++) {
        if (loops->each[i]->connections.count < chosen->connections.count)
            chosen = loops->each[i];
    }
    chosen->connections.count++;
    list_append(&approach(chosen)->arrivals, &arrival->link);
    knock(chosen);
}

unsigned loops_count_connections(const struct loops *loops)
{
    unsigned count = 0;
    for (unsigned i = 0; i < loops->count; i++)
        count += loops->each[i]->connections.count;
    return count;
}

void loops_set_policy(struct loops *loops, const struct access_policy *policy)
{
    for (unsigned i = 0; i < loops->count; i++) {
        struct loop *loop = approach(loops->each[i]);
        loop->policy = *policy;
        loop->orders.has_policy = true;
        knock(loop);
    }
}

void loops_set_outage(struct loops *loops, const struct error *outage)
{
    for (unsigned i = 0; i < loops->count; i++) {
        approach(loops->each[i])->orders.outage = outage;
        knock(loops->each[i]);
    }
}

void loops_give_up_on(struct loops *loops, device_set hung)
{
    for (unsigned i = 0; i < loops->count; i++) {
        approach(loops->each[i])->orders.hung |= hung;
        knock(loops->each[i]);
    }
}

bool loops_call_roll(struct loops *loops)
{
    bool all = true;
    for (unsigned i = 0; i < loops->count; i++) {
        all &= atomic_exchange(&loops->each[i]->has_answered, false);
        knock(approach(loops->each[i]));
    }
    return all;
}

void loops_drain(struct loops *loops)
{
    for (unsigned i = 0; i < loops->count; i++) {
        approach(loops->each[i])->orders.drain = true;
        knock(loops->each[i]);
    }
}

void loops_stop(struct loops *loops)
{
    for (unsigned i = 0; i < loops->count; i++) {
        approach(loops->each[i])->orders.stop = true;
        knock(loops->each[i]);
    }
    for (unsigned i = 0; i < loops->count; i++) {
        pthread_join(loops->each[i]->thread, NULL);
        destroy(loops->each[i]);
    }
    loops->count = 0;
}
