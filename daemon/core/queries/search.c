#include "daemon/core/queries/search.h"

#include <stdlib.h>

#include "daemon/core/queries/lease.h"
#include "daemon/core/queries/pose.h"
#include "daemon/server/protobuf/reply.h"

static struct search *search_of(struct task *task)
{
    return CONTAINER_OF(task, struct search, task);
}

/* ---- Away from the loop ---- */

void search_fill(struct work_item *item, struct batch *batch)
{
    struct search *search = CONTAINER_OF(item, struct search, item);
    if (op_has(item->op, IN_POINTS))
        queries_copy(&search->queries, search->answered, item->slice.queries,
                     item->slice.coordinates);
    search->question->fill(search, batch);
}

struct task *search_answer(struct work_item *item, struct batch *batch, struct scratch *scratch)
{
    struct search *search = CONTAINER_OF(item, struct search, item);
    item->resumed = true;
    item->failures = 0;
    search->question->answer(search, batch, scratch);
    return &search->task;
}

struct task *search_again(struct work_item *item)
{
    item->resumed = true;
    return &CONTAINER_OF(item, struct search, item)->task;
}

struct task *search_fail(struct work_item *item, const struct error *error)
{
    struct search *search = CONTAINER_OF(item, struct search, item);
    search->task.outcome = error->code;
    free(search->piece);
    search->piece = reply_error(search->task.id, error);
    return &search->task;
}

/* Unless no device can take it, the search comes home without a reply, and sets out again. */
static void on_equipped(struct compile_waiter *waiter, const struct error *error)
{
    struct search *search = CONTAINER_OF(waiter, struct search, waiter);
    struct work_item *item = &search->item;
    bool is_hopeless = error != NULL && index_active_devices(item->index, item->op) == 0;
    task_post(is_hopeless ? search_fail(item, error) : &search->task);
}

/* ---- On the loop ---- */

/* Has the fitter catch up with devices that lack its op. Returns those to wait for. */
static device_set find_unready(struct search *search, device_set usable)
{
    struct core *core = search->context->core;
    struct index *index = search->item.index;
    device_set bare = usable & ~core->engine->compiled(index->device_index, search->item.op);
    if (bare == 0 || bare == usable)
        return bare;
    if (core->now() < index->next_compile_time)
        return 0;
    compile_queue_add(&core->compiler, index, search->item.op, bare, NULL);
    /* Going without one would mean streaming its share through the others. */
    return index->placement.chunks > 0 ? bare & placement_active(&index->placement, usable) : 0;
}

static bool await_fitter(struct search *search, device_set devices, struct error *error)
{
    struct work_item *item = &search->item;
    item->holders = devices;
    search->waiter.done = on_equipped;
    return compile_queue_add(&search->context->core->compiler, item->index, item->op, devices,
                             &search->waiter) ||
           error_no_memory(error);
}

static bool try_submit(struct search *search, struct error *error)
{
    struct work_item *item = &search->item;
    const struct index *index = item->index;
    size_t room = PIECE_ENVELOPE + search->question->plan(search);
    bool is_empty = search->queries.count == 0;
    device_set usable = monitor_usable(&search->context->core->monitor, index->placement.devices);
    search->task.reserved_bytes = 0;
    if (!is_empty && usable == 0)
        return FAIL(error, ERROR_DEVICE,
                    "every device that held index '%s' has failed: load it again", index->name);
    device_set unready = is_empty ? 0 : find_unready(search, usable);
    if (unready != 0)
        return await_fitter(search, unready, error);

    search->task.reserved_bytes = room;
    search->piece = malloc(sizeof(struct frame) + room);
    if (search->piece == NULL)
        return error_no_memory(error);
    search->piece->size = 0;
    if (is_empty) {
        search->question->answer_none(search);
        task_post(&search->task);
    } else {
        atomic_store_explicit(&item->holders, 0, memory_order_relaxed);
        list_append(&search->context->items, &item->link);
    }
    return true;
}

static void submit(struct task *task)
{
    struct error error;
    if (!try_submit(search_of(task), &error))
        task_post(search_fail(&search_of(task)->item, &error));
}

static bool cancel(struct task *task)
{
    struct search *search = search_of(task);
    struct core *core = search->context->core;
    loop_context_flush(search->context);
    return work_queue_remove(&core->queue, &search->item) ||
           compile_queue_withdraw(&core->compiler, &search->waiter);
}

static enum progress complete(struct task *task, struct frame **reply)
{
    struct search *search = search_of(task);
    struct frame *piece = *reply = search->piece;
    search->piece = NULL;
    if (task->outcome != ERROR_NONE)
        return PROGRESS_DONE;
    if (piece == NULL || piece->size == 0) {
        free(piece);
        return PROGRESS_SILENT;
    }
    /* A client's queue counts only what a frame holds, so it must not keep room to spare. */
    if (piece->size + PIECE_ENVELOPE < task->reserved_bytes) {
        struct frame *trimmed = realloc(piece, sizeof *piece + piece->size);
        *reply = trimmed != NULL ? trimmed : piece;
    }
    return search_has_more(search) ? PROGRESS_MORE : PROGRESS_DONE;
}

static void destroy(struct task *task)
{
    lease_release(search_of(task)->index_ref);
    search_discard(search_of(task));
}

static device_set devices_awaited(struct task *task)
{
    return search_of(task)->item.holders;
}

static const struct task_ops search_kind = {REQUEST_QUERY, submit,  cancel,
                                            complete,      destroy, devices_awaited};

struct task *search_create(struct loop_context *context, struct client_queues *line,
                           const Knnd__Request *request, struct owner_id owner, struct error *error)
{
    struct index_ref *index_ref = lease_take(context, owner, pose_subject(request), error);
    if (index_ref == NULL)
        return NULL;
    struct search *search = pose(index_ref->index, request, error);
    if (search == NULL) {
        lease_release(index_ref);
        return NULL;
    }
    search->task.kind = &search_kind;
    /* By the walk, as the kernels of its own op may not be compiled yet. */
    search->task.is_streamed = index_is_streamed(index_ref->index, &knn_op);
    search->context = context;
    search->index_ref = index_ref;
    search->item.client = line;
    return &search->task;
}
