#include "daemon/core/queries/search.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/catalogue/kind.h"

static struct search *search_of_task(struct task *task)
{
    return CONTAINER_OF(task, struct search, task);
}

/* ---- A loop's context ---- */

/* One reference to an index, which all of a loop's searches of it share. */
struct index_ref {
    struct index *index;
    size_t holders;
    struct list link;
};

void search_context_init(struct search_context *context, struct core *core)
{
    context->core = core;
    list_init(&context->index_refs);
    list_init(&context->pending);
}

void search_context_flush(struct search_context *context)
{
    if (!list_empty(&context->pending))
        work_queue_add(&context->core->queue, &context->pending);
}

/* Returns a reference to the index that has this name now, or NULL. */
static struct index_ref *index_ref_take(struct search_context *context, struct owner_id owner,
                                        const char *name, struct error *error)
{
    LIST_EACH (link, &context->index_refs) {
        struct index_ref *ref = CONTAINER_OF(link, struct index_ref, link);
        if (ref->index->listed && owner_equals(ref->index->owner, owner) &&
            strcmp(ref->index->name, name) == 0) {
            ref->holders++;
            return ref;
        }
    }

    struct index *index = catalogue_find(&context->core->catalogue, owner, name, error);
    if (index == NULL)
        return NULL;
    struct index_ref *ref = malloc(sizeof *ref);
    if (ref == NULL) {
        index_release(index);
        error_no_memory(error);
        return NULL;
    }
    *ref = (struct index_ref){index, .holders = 1};
    list_append(&context->index_refs, &ref->link);
    return ref;
}

static void index_ref_release(struct index_ref *ref)
{
    if (--ref->holders > 0)
        return;
    list_remove(&ref->link);
    index_release(ref->index);
    free(ref);
}

/* ---- For handlers ---- */

bool search_allocate(struct search *search, size_t size, struct error *error)
{
    search->extra = malloc(size);
    search->task.cost += size;
    return search->extra != NULL || error_no_memory(error);
}

struct bytes search_labels(const struct search *search, const uint32_t *ids, size_t count,
                           int64_t *labels)
{
    const int64_t *all = search->item.index->data.labels;
    for (size_t i = 0; i < count; i++)
        labels[i] = all[ids[i]];
    return bytes_of(labels, count, sizeof *labels);
}

bool check_k(uint32_t k, struct error *error)
{
    if (k == 0)
        return FAIL(error, ERROR_INVALID, "k must be at least 1");
    return k <= MAX_K || FAIL(error, ERROR_LIMIT, "k is %u, above the limit of %u", k, MAX_K);
}

/* ---- The task ---- */

/* Unless no device can run its op, the search returns without a reply, to be submitted again. */
static void on_compiled(struct compile_waiter *waiter, const struct error *error)
{
    struct search *search = CONTAINER_OF(waiter, struct search, waiter);
    if (error != NULL && index_active_devices(search->item.index, search->item.op) == 0)
        task_fail(&search->task, error);
    task_post(&search->task);
}

/* Returns the devices that must compile the step's op before it can run. Any others that lack the
 * op catch up in the background. */
static device_set devices_to_await(struct search *search, device_set usable)
{
    struct core *core = search->context->core;
    struct index *index = search->item.index;
    device_set lacking = usable & ~core->engine->compiled(index->device_index, search->item.op);
    if (lacking == 0 || lacking == usable)
        return lacking;
    if (core->now() < index->next_compile_time)
        return 0;
    compile_queue_add(&core->compiler, index, search->item.op, lacking, NULL);
    /* Going without a device would mean streaming its chunks through the others. */
    return index->placement.chunks > 0 ? lacking & placement_active(&index->placement, usable) : 0;
}

static bool await_compiler(struct search *search, device_set devices, struct error *error)
{
    struct work_item *item = &search->item;
    item->devices = devices;
    search->waiter.done = on_compiled;
    return compile_queue_add(&search->context->core->compiler, item->index, item->op, devices,
                             &search->waiter) ||
           error_no_memory(error);
}

static bool try_submit(struct search *search, struct error *error)
{
    struct task *task = &search->task;
    struct work_item *item = &search->item;
    size_t array_bytes = search->handler->plan(search);
    task->reserved_bytes = 0;

    if (search->count > 0) {
        device_set usable =
            monitor_usable(&search->context->core->monitor, item->index->placement.devices);
        if (usable == 0)
            return FAIL(error, ERROR_DEVICE,
                        "every device that held index '%s' has failed: load it again",
                        item->index->name);
        device_set awaited = devices_to_await(search, usable);
        if (awaited != 0)
            return await_compiler(search, awaited, error);
    }

    task->sink.frame =
        task->sink.front->reserve(task->sink.room, array_bytes, &task->reserved_bytes);
    if (task->sink.frame == NULL)
        return error_no_memory(error);
    if (search->count > 0) {
        atomic_store_explicit(&item->devices, 0, memory_order_relaxed);
        list_append(&search->context->pending, &item->link);
    } else {
        search->handler->answer_empty(search);
        task_post(task);
    }
    return true;
}

static void submit(struct task *task)
{
    struct error error;
    if (!try_submit(search_of_task(task), &error)) {
        task_fail(task, &error);
        task_post(task);
    }
}

static bool cancel(struct task *task)
{
    struct search *search = search_of_task(task);
    struct core *core = search->context->core;
    search_context_flush(search->context);
    return work_queue_remove(&core->queue, &search->item) ||
           compile_queue_withdraw(&core->compiler, &search->waiter);
}

static void destroy(struct task *task)
{
    struct search *search = search_of_task(task);
    if (search->handler->clear != NULL)
        search->handler->clear(search);
    index_ref_release(search->index_ref);
    region_release(search->region);
    free(search->extra);
    free(search);
}

static device_set devices_awaited(struct task *task)
{
    return search_of_task(task)->item.devices;
}

static const struct task_ops search_task_ops = {
    .kind = REQUEST_QUERY,
    .submit = submit,
    .cancel = cancel,
    .destroy = destroy,
    .devices_awaited = devices_awaited,
};

/* ---- Creating ---- */

static bool check_query(const struct query *query, const struct index *index, size_t *room,
                        struct error *error)
{
    const struct query_handler *handler = query->handler;
    if (query->generation != 0 && query->generation != index->data.generation)
        return FAIL(error, ERROR_STALE,
                    "index '%s' was replaced: it is generation %016" PRIx64 ", not %016" PRIx64,
                    index->name, index->data.generation, query->generation);
    if (kind_ops(handler->kind) != kind_ops(index->data.kind))
        return kind_ops(index->data.kind)->refuse_query(index, error);
    return handler->check == NULL || handler->check(index, query->spec, room, error);
}

struct task *search_create(struct search_context *context, struct client_queues *client,
                           const struct query *query, struct error *error)
{
    struct index_ref *ref = index_ref_take(context, query->owner, query->index_name, error);
    if (ref == NULL)
        return NULL;
    struct index *index = ref->index;
    size_t room = 0;
    struct search *search = NULL;
    if (check_query(query, index, &room, error) &&
        (search = malloc(query->handler->size + room)) == NULL)
        error_no_memory(error);
    if (search == NULL) {
        index_ref_release(ref);
        return NULL;
    }

    memset(search, 0, query->handler->size);
    search->task.cost = room;
    search->task.ops = &search_task_ops;
    search->task.index_name = index->name;
    /* Judged by the default op, as the search's own may not be compiled yet. */
    search->task.is_streamed = index_is_streamed(index, default_op(&index->data));
    search->handler = query->handler;
    search->context = context;
    search->index_ref = ref;
    search->region = region_retain(query->region);
    search->item.client = client;
    search->item.index = index;
    if (query->handler->start(search, query->spec, error))
        return &search->task;
    destroy(&search->task);
    return NULL;
}
