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

void search_fill(struct demand *demand, struct batch *batch)
{
    struct search *search = CONTAINER_OF(demand, struct search, demand);
    if (op_has(demand->op, IN_POINTS))
        queries_copy(&search->queries, search->answered, demand->slice.queries,
                     demand->slice.coordinates);
    search->question->fill(search, batch);
}

struct task *search_answer(struct demand *demand, struct batch *batch, struct scratch *scratch)
{
    struct search *search = CONTAINER_OF(demand, struct search, demand);
    demand->resumed = true;
    demand->failures = 0;
    search->question->answer(search, batch, scratch);
    return &search->task;
}

struct task *search_again(struct demand *demand)
{
    demand->resumed = true;
    return &CONTAINER_OF(demand, struct search, demand)->task;
}

struct task *search_fail(struct demand *demand, const struct error *error)
{
    struct search *search = CONTAINER_OF(demand, struct search, demand);
    search->task.outcome = error->code;
    free(search->piece);
    search->piece = reply_error(search->task.id, error);
    return &search->task;
}

/* Unless no device can take it, the search comes home without a reply, and sets out again. */
static void on_equipped(struct waiter *waiter, const struct error *error)
{
    struct search *search = CONTAINER_OF(waiter, struct search, waiter);
    struct demand *demand = &search->demand;
    bool is_hopeless = error != NULL && index_active_devices(demand->index, demand->op) == 0;
    task_post(is_hopeless ? search_fail(demand, error) : &search->task);
}

/* ---- On the loop ---- */

/* Has the fitter catch up with devices that lack its op. Returns those to wait for. */
static device_set find_unready(struct search *search, device_set usable)
{
    struct core *core = search->context->core;
    struct index *index = search->demand.index;
    device_set bare = usable & ~core->engine->compiled(index->device_index, search->demand.op);
    if (bare == 0 || bare == usable)
        return bare;
    if (core->now() < index->next_fitting)
        return 0;
    fitter_add(&core->fitter, index, search->demand.op, bare, NULL);
    /* Going without one would mean streaming its share through the others. */
    return index->placement.chunks > 0 ? bare & placement_active(&index->placement, usable) : 0;
}

static bool await_fitter(struct search *search, device_set devices, struct error *error)
{
    struct demand *demand = &search->demand;
    demand->holders = devices;
    search->waiter.done = on_equipped;
    return fitter_add(&search->context->core->fitter, demand->index, demand->op, devices,
                      &search->waiter) ||
           error_no_memory(error);
}

static bool set_out(struct search *search, struct error *error)
{
    struct demand *demand = &search->demand;
    const struct index *index = demand->index;
    size_t room = PIECE_ENVELOPE + search->question->plan(search);
    bool is_empty = search->queries.count == 0;
    device_set usable = monitor_usable(&search->context->core->monitor, index->placement.devices);
    search->task.promise = 0;
    if (!is_empty && usable == 0)
        return FAIL(error, ERROR_DEVICE,
                    "every device that held index '%s' has failed: load it again", index->name);
    device_set unready = is_empty ? 0 : find_unready(search, usable);
    if (unready != 0)
        return await_fitter(search, unready, error);

    search->task.promise = room;
    search->piece = malloc(sizeof(struct frame) + room);
    if (search->piece == NULL)
        return error_no_memory(error);
    search->piece->size = 0;
    if (is_empty) {
        search->question->answer_none(search);
        task_post(&search->task);
    } else {
        atomic_store_explicit(&demand->holders, 0, memory_order_relaxed);
        list_append(&search->context->demands, &demand->link);
    }
    return true;
}

static void depart(struct task *task)
{
    struct error error;
    if (!set_out(search_of(task), &error))
        task_post(search_fail(&search_of(task)->demand, &error));
}

static bool recall(struct task *task)
{
    struct search *search = search_of(task);
    struct core *core = search->context->core;
    loop_context_flush(search->context);
    return work_queue_remove(&core->queue, &search->demand) ||
           fitter_withdraw(&core->fitter, &search->waiter);
}

static enum progress arrive(struct task *task, struct frame **reply)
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
    if (piece->size + PIECE_ENVELOPE < task->promise) {
        struct frame *trimmed = realloc(piece, sizeof *piece + piece->size);
        *reply = trimmed != NULL ? trimmed : piece;
    }
    return search_has_more(search) ? PROGRESS_MORE : PROGRESS_DONE;
}

static void destroy(struct task *task)
{
    lease_release(search_of(task)->lease);
    search_discard(search_of(task));
}

static device_set awaits(struct task *task)
{
    return search_of(task)->demand.holders;
}

static const struct task_kind search_kind = {PURPOSE_QUERY, depart,  recall,
                                             arrive,        destroy, awaits};

struct task *search_create(struct loop_context *context, struct line *line,
                           const Knnd__Request *request, struct owner_id owner, struct error *error)
{
    struct lease *lease = lease_take(context, owner, pose_subject(request), error);
    if (lease == NULL)
        return NULL;
    struct search *search = pose(lease->index, request, error);
    if (search == NULL) {
        lease_release(lease);
        return NULL;
    }
    search->task.kind = &search_kind;
    /* By the walk, as the kernels of its own op may not be compiled yet. */
    search->task.is_streamed = index_is_streamed(lease->index, &knn_op);
    search->context = context;
    search->lease = lease;
    search->demand.line = line;
    return &search->task;
}
