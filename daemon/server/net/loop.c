#include "daemon/server/net/loop.h"

#include <sched.h>
#include <stdlib.h>

struct loop {
    uv_loop_t uv;
    pthread_t thread;
    uv_async_t completion_async; /* sent when tasks complete */
    uv_prepare_t before_poll;
    uv_idle_t busy_poll; /* while this is active, polls do not sleep */
    uint64_t busy_poll_end;
    struct loop_context context;
    struct connections connections;
    bool stopping;

    uv_async_t command_async;
    atomic_bool has_answered;
    pthread_mutex_t lock; /* guards the fields below */
    struct list new_sockets;
    struct loop_commands commands; /* all that it has yet to carry out */
    struct access_policy policy;   /* the copy that those point to */
};

/* ---- On the loop's own thread ---- */

static void notify_completion(struct mailbox *mailbox)
{
    uv_async_send(&CONTAINER_OF(mailbox, struct loop, context.mailbox)->completion_async);
}

/* This handle is the last to close, and stays until every task has completed. */
static void finish_if_idle(struct loop *loop)
{
    uv_handle_t *completion_async = (uv_handle_t *)&loop->completion_async;
    if (loop->stopping && loop->context.mailbox.in_flight == 0 && !uv_is_closing(completion_async))
        uv_close(completion_async, NULL);
}

static void on_completion(uv_async_t *completion_async)
{
    struct loop *loop = completion_async->loop->data;
    sessions_deliver(&loop->context);
    finish_if_idle(loop);
}

static void each_connection(struct loop *loop, void (*act)(struct connection *))
{
    LIST_EACH (link, &loop->connections.all)
        act(CONTAINER_OF(link, struct connection, in_all));
}

static void fail_requests(struct loop *loop, const struct error *outage, device_set hung)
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
    uv_close((uv_handle_t *)&loop->command_async, NULL);
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    uv_close((uv_handle_t *)&loop->busy_poll, NULL);
    finish_if_idle(loop);
}

static void on_command(uv_async_t *command_async)
{
    struct loop *loop = command_async->loop->data;
    struct list new_sockets = EMPTY_LIST(new_sockets);
    pthread_mutex_lock(&loop->lock);
    list_splice(&new_sockets, &loop->new_sockets);
    struct loop_commands commands = loop->commands;
    loop->commands = (struct loop_commands){.outage = commands.outage};
    if (commands.policy != NULL)
        loop->context.policy = loop->policy;
    pthread_mutex_unlock(&loop->lock);
    loop->has_answered = true;

    LIST_EACH (link, &new_sockets) {
        struct accepted_socket *accepted = CONTAINER_OF(link, struct accepted_socket, link);
        connection_open(&loop->connections, &loop->uv, accepted);
        free(accepted);
    }
    bool is_new_outage = commands.outage != NULL && commands.outage != loop->context.outage;
    loop->context.outage = commands.outage;
    if (is_new_outage || commands.hung != 0)
        fail_requests(loop, commands.outage, commands.hung);
    if (commands.policy != NULL)
        each_connection(loop, connection_apply_policy);
    connections_finish_user_checks(&loop->connections);
    if (commands.drain)
        each_connection(loop, connection_drain);
    if (commands.stop)
        stop(loop);
}

/* Work is mostly soon followed by more, and waking for that can take longer than a search. */
static bool expects_work(struct loop *loop, bool had_work, uint64_t now)
{
    if (had_work)
        loop->busy_poll_end = now + loop->context.core->options.busy_poll;
    else if (now < loop->busy_poll_end)
        sched_yield();
    return now < loop->busy_poll_end;
}

static void stay_awake(uv_idle_t *handle)
{
    (void)handle;
}

static void on_before_poll(uv_prepare_t *handle)
{
    struct loop *loop = handle->loop->data;
    struct list *pending = &loop->connections.pending;
    bool had_work = !list_empty(pending);
    loop_context_flush(&loop->context); /* so that the device works while we write */
    uint64_t now = loop->context.core->now();
    LIST_EACH (link, pending)
        connection_process(CONTAINER_OF(link, struct connection, in_pending), now);
    loop_context_flush(&loop->context);

    if (expects_work(loop, had_work, now) || !list_empty(pending))
        uv_idle_start(&loop->busy_poll, stay_awake);
    else
        uv_idle_stop(&loop->busy_poll);
}

static void *run(void *context)
{
    struct loop *loop = context;
    pthread_setname_np(pthread_self(), "knnd-loop");
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    return NULL;
}

/* ---- On the main thread ---- */

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    uv_close(handle, NULL);
}

/* The loop's thread has ended, or never began and so left handles open. */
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
    list_init(&loop->new_sockets);
    list_init(&loop->connections.all);
    list_init(&loop->connections.pending);
    user_checker_init(&loop->connections.user_checker, &loop->command_async);
    loop_context_init(&loop->context, core, loops->count, policy, notify_completion);
    uv_idle_init(&loop->uv, &loop->busy_poll);
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_prepare_start(&loop->before_poll, on_before_poll);

    if ((status = uv_async_init(&loop->uv, &loop->completion_async, on_completion)) == 0 &&
        (status = uv_async_init(&loop->uv, &loop->command_async, on_command)) == 0)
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

static void wake_and_unlock(struct loop *loop)
{
    uv_async_send(&loop->command_async); /* under the lock, or it might be closed by then */
    pthread_mutex_unlock(&loop->lock);
}

void loops_assign(struct loops *loops, struct accepted_socket *accepted)
{
    struct loop *chosen = loops->each[0];
    for (unsigned i = 1; i < loops->count; i++) {
        if (loops->each[i]->connections.count < chosen->connections.count)
            chosen = loops->each[i];
    }
    chosen->connections.count++;
    pthread_mutex_lock(&chosen->lock);
    list_append(&chosen->new_sockets, &accepted->link);
    wake_and_unlock(chosen);
}

unsigned loops_count_connections(const struct loops *loops)
{
    unsigned count = 0;
    for (unsigned i = 0; i < loops->count; i++)
        count += loops->each[i]->connections.count;
    return count;
}

void loops_command(struct loops *loops, struct loop_commands commands)
{
    for (unsigned i = 0; i < loops->count; i++) {
        struct loop *loop = loops->each[i];
        pthread_mutex_lock(&loop->lock);
        if (commands.policy != NULL) {
            loop->policy = *commands.policy;
            loop->commands.policy = &loop->policy;
        }
        if (commands.sets_outage)
            loop->commands.outage = commands.outage;
        loop->commands.hung |= commands.hung;
        loop->commands.drain |= commands.drain;
        loop->commands.stop |= commands.stop;
        wake_and_unlock(loop);
    }
}

bool loops_ping(struct loops *loops)
{
    bool all = true;
    for (unsigned i = 0; i < loops->count; i++)
        all &= atomic_exchange(&loops->each[i]->has_answered, false);
    loops_command(loops, (struct loop_commands){0});
    return all;
}

void loops_stop(struct loops *loops)
{
    loops_command(loops, (struct loop_commands){.stop = true});
    for (unsigned i = 0; i < loops->count; i++) {
        pthread_join(loops->each[i]->thread, NULL);
        destroy(loops->each[i]);
    }
    loops->count = 0;
}
