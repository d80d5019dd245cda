#include "daemon/core/queries/search.h"

#include <stdlib.h>

#include "daemon/core/queries/lease.h"
#include "daemon/core/queries/pose.h"
#include "daemon/core/queries/question.h"
#include "daemon/server/protobuf/reply.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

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

/* Reaches that differ by less than one part in this many of a doubling cost about the same. */
#define GRADES 4

void search_discard(struct search *search)
{
    if (search->question->clear != NULL)
        search->question->clear(search);
    free(search->extra);
    free(search->piece);
    free(search);
}

bool search_allocate(struct search *search, size_t size, struct error *error)
{
    search->extra = malloc(size);
    search->task.cost += size;
    return search->extra != NULL || error_no_memory(error);
}

void search_set_pace_key(struct search *search, double reach)
{
    double grade = exp2(ceil(log2(reach) * GRADES) / GRADES);
    search->item.group.max_key = largest_key_within(&search->form.converter, grade);
}

void search_reply(struct search *search, struct piece piece, struct scratch *scratch)
{
    piece.first_row = search->queries.first_row + search->answered;
    search->answered += (uint32_t)piece.rows - piece.continued;
    form_pack(&search->form, search->piece, search->task.id, search_has_more(search), &piece,
              scratch);
}

void search_reply_empty(struct search *search)
{
    search_reply(search, (struct piece){0}, NULL);
}

void search_pack(struct search *search, Knnd__Reply__BodyCase which, void *body)
{
    Knnd__Reply reply = reply_envelope(search->task.id, search_has_more(search), which, body);
    frame_pack_into(search->piece, &reply.base, NULL);
}

static struct index_ref *find_current(struct loop_context *context, struct owner_id owner,
                                      const char *name)
{
    LIST_EACH (link, &context->index_refs) {
        struct index_ref *index_ref = CONTAINER_OF(link, struct index_ref, in_context);
        if (index_ref->index->listed && owner_equals(index_ref->index->owner, owner) &&
            strcmp(index_ref->index->name, name) == 0)
            return index_ref;
    }
    return NULL;
}

static struct index_ref *create(struct loop_context *context, struct owner_id owner,
                                const char *name, struct error *error)
{
    struct index_ref *index_ref = malloc(sizeof *index_ref);
    if (index_ref == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *index_ref =
        (struct index_ref){.index = catalogue_find(&context->core->catalogue, owner, name, error)};
    if (index_ref->index == NULL) {
        free(index_ref);
        return NULL;
    }
    list_append(&context->index_refs, &index_ref->in_context);
    return index_ref;
}

struct index_ref *lease_take(struct loop_context *context, struct owner_id owner, const char *name,
                             struct error *error)
{
    struct index_ref *index_ref = find_current(context, owner, name);
    if (index_ref == NULL && names_check_index(name, error))
        index_ref = create(context, owner, name, error);
    if (index_ref != NULL)
        index_ref->holders++;
    return index_ref;
}

void lease_release(struct index_ref *index_ref)
{
    if (--index_ref->holders > 0)
        return;
    list_remove(&index_ref->in_context);
    index_release(index_ref->index);
    free(index_ref);
}

/* The index that a request is about. */
struct subject {
    const char *name;
    uint64_t generation;
};

static struct subject subject_of(const Knnd__Request *request)
{
    switch (request->body_case) {
    case KNND__REQUEST__BODY_HISTOGRAM:
        return (struct subject){request->histogram->name, request->histogram->generation};
    case KNND__REQUEST__BODY_MATCH:
        return (struct subject){request->match->name, request->match->generation};
    default:
        return (struct subject){request->query->name, request->query->generation};
    }
}

const char *pose_subject(const Knnd__Request *request)
{
    return subject_of(request).name;
}

/* Returns NULL if the query does not make one. */
static const struct query_handler *question_of(const Knnd__Query *query, struct error *error)
{
    if (query->question_case == KNND__QUERY__QUESTION_K)
        return &nearest_question;
    if (query->question_case == KNND__QUERY__QUESTION__NOT_SET)
        error_set(error, ERROR_INVALID, "the query has no k, radius or edges");
    else if (query->reach_case != KNND__QUERY__REACH__NOT_SET)
        error_set(error, ERROR_INVALID, "a maximum distance goes only with k");
    else if (query->detail == KNND__DETAIL__DETAIL_KTH)
        error_set(error, ERROR_INVALID, "the k-th distance goes only with k");
    else
        return query->question_case == KNND__QUERY__QUESTION_EDGES ? &pairs_question
                                                                   : &radius_question;
    return NULL;
}

static bool check_generation(uint64_t pinned, const struct index *index, struct error *error)
{
    return pinned == 0 || pinned == index->data.generation ||
           FAIL(error, ERROR_STALE,
                "index '%s' was replaced: it is generation %016" PRIx64 ", not %016" PRIx64,
                index->name, index->data.generation, pinned);
}

static bool check_kind(bool is_match, const struct index *index, struct error *error)
{
    if (index->data.kind == &inverted_kind)
        return is_match || FAIL(error, ERROR_INVALID,
                                "index '%s' is a match index, which has no distances or "
                                "histograms: ask it for matches",
                                index->name);
    return !is_match || FAIL(error, ERROR_INVALID,
                             "index '%s' is a %s index of points, which has no matches: ask it for "
                             "neighbours, or load it with the match metric",
                             index->name, metric_name(index->data.space.metric));
}

/* With `room` for its queries after the question's own struct. */
static struct search *allocate(struct index *index, const struct query_handler *question,
                               const struct queries *queries, size_t room, struct error *error)
{
    struct search *search = malloc(question->size + room);
    if (search == NULL) {
        error_no_memory(error);
        return NULL;
    }
    memset(search, 0, question->size);
    search->task.cost = room;
    search->task.work = queries->count;
    search->task.subject = index->name;
    search->question = question;
    search->item.index = index;
    search->queries = *queries;
    return search;
}

static struct search *pose_query(struct index *index, const Knnd__Request *request,
                                 struct error *error)
{
    const Knnd__Query *query = request->query;
    const struct query_handler *question = question_of(query, error);
    struct queries queries;
    struct input_rows given;
    if (question == NULL || !queries_init(&queries, index, query, &given, error))
        return NULL;

    struct search *search = allocate(index, question, &queries, queries_size(&queries), error);
    if (search == NULL ||
        (form_init(&search->form, index, query, error) &&
         queries_take(&search->queries, given, (char *)search + question->size, error) &&
         question->start(search, request, error)))
        return search;
    search_discard(search);
    return NULL;
}

/* One whose queries are not points. There is one of them, unless it starts with others. */
static struct search *pose_other(struct index *index, const struct query_handler *question,
                                 const Knnd__Request *request, struct error *error)
{
    struct search *search = allocate(index, question, &(struct queries){.count = 1}, 0, error);
    if (search == NULL || question->start(search, request, error))
        return search;
    search_discard(search);
    return NULL;
}

struct search *pose(struct index *index, const Knnd__Request *request, struct error *error)
{
    bool is_match = request->body_case == KNND__REQUEST__BODY_MATCH;
    if (!check_generation(subject_of(request).generation, index, error) ||
        !check_kind(is_match, index, error))
        return NULL;
    if (request->body_case == KNND__REQUEST__BODY_QUERY)
        return pose_query(index, request, error);
    return pose_other(index, is_match ? &match_question : &histogram_question, request, error);
}
