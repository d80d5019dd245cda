#include "daemon/net/loop.h"

#include <sched.h>
#include <stdlib.h>

struct loop {
    uv_loop_t uv;
    pthread_t thread;
    uv_async_t bell; /* for tasks that come home */
    uv_prepare_t before_poll;
    uv_idle_t awake; /* while this is active, polls do not sleep */
    uint64_t bedtime;
    struct desk desk;
    struct connections connections;
    bool stopping;

    /* From the thread that listens. */
    uv_async_t door;
    pthread_mutex_t lock;
    struct list arrivals;
    bool told_to_stop;
};

/* ---- On its own thread ---- */

static void ring(struct mailbox *mailbox)
{
    uv_async_send(&CONTAINER_OF(mailbox, struct loop, desk.mailbox)->bell);
}

/* The bell is the last handle, and stays until every task is home. */
static void finish_if_idle(struct loop *loop)
{
    uv_handle_t *bell = (uv_handle_t *)&loop->bell;
    if (loop->stopping && loop->desk.mailbox.away == 0 && !uv_is_closing(bell))
        uv_close(bell, NULL);
}

static void on_bell(uv_async_t *bell)
{
    struct loop *loop = bell->loop->data;
    sessions_deliver(&loop->desk);
    finish_if_idle(loop);
}

static void stop(struct loop *loop)
{
    loop->stopping = true;
    connections_close(&loop->connections);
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
    bool told_to_stop = loop->told_to_stop;
    pthread_mutex_unlock(&loop->lock);

    LIST_EACH (link, &arrivals) {
        struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        connections_open(&loop->connections, &loop->uv, arrival->fd, arrival->type);
        free(arrival);
    }
    if (told_to_stop)
        stop(loop);
}

/* Work is mostly soon followed by more, and waking for that can take longer than a search. */
static bool expects_work(struct loop *loop, bool had_work)
{
    const struct service *service = loop->desk.service;
    if (service->options.busy_poll == 0)
        return false;
    uint64_t now = service->now();
    if (had_work)
        loop->bedtime = now + service->options.busy_poll;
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
    bool had_work = connections_are_stirred(&loop->connections);
    desk_flush(&loop->desk); /* so that the device works while we write */
    connections_attend(&loop->connections);
    desk_flush(&loop->desk);

    if (expects_work(loop, had_work) || connections_are_stirred(&loop->connections))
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
    connections_clear(&loop->connections);
    desk_clear(&loop->desk);
    free(loop);
}

/* Returns a libuv status. */
static int start(struct loop **started, struct service *service)
{
    struct loop *loop = malloc(sizeof *loop);
    if (loop == NULL)
        return UV_ENOMEM;
    *loop = (struct loop){.uv.data = loop, .lock = PTHREAD_MUTEX_INITIALIZER};
    int status = uv_loop_init(&loop->uv);
    if (status < 0) {
        free(loop);
        return status;
    }
    list_init(&loop->arrivals);
    desk_init(&loop->desk, service, ring);
    connections_init(&loop->connections, &loop->desk);
    uv_idle_init(&loop->uv, &loop->awake);
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_prepare_start(&loop->before_poll, on_before_poll);

    if ((status = uv_async_init(&loop->uv, &loop->bell, on_bell)) == 0 &&
        (status = uv_async_init(&loop->uv, &loop->door, on_door)) == 0)
        status = uv_translate_sys_error(pthread_create(&loop->thread, NULL, run, loop));
    if (status < 0)
        destroy(loop);
    else
        *started = loop;
    return status;
}

bool loops_start(struct loops *loops, unsigned count, struct service *service, struct error *error)
{
    for (loops->count = 0; loops->count < count; loops->count++) {
        int status = start(&loops->each[loops->count], service);
        if (status < 0)
            return FAIL(error, ERROR_NO_MEMORY, "cannot start event loop %u of %u (--loops): %s",
                        loops->count + 1, count, uv_strerror(status));
    }
    return true;
}

/* Hands over an arrival, or with NULL tells the loop to stop. */
static void knock(struct loop *loop, struct arrival *arrival)
{
    pthread_mutex_lock(&loop->lock);
    if (arrival != NULL)
        list_append(&loop->arrivals, &arrival->link);
    else
        loop->told_to_stop = true;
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
    knock(chosen, arrival);
}

void loops_stop(struct loops *loops)
{
    for (unsigned i = 0; i < loops->count; i++)
        knock(loops->each[i], NULL);
    for (unsigned i = 0; i < loops->count; i++) {
        pthread_join(loops->each[i]->thread, NULL);
        destroy(loops->each[i]);
    }
    loops->count = 0;
}
