#include "daemon/core/scheduler/batcher.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

/* Small work is within all three. libknnd's parts of a large request are beyond at least one. */
#define SMALL_QUERIES 256
#define SMALL_RESULTS (16 << 10)
#define SMALL_BYTES (64 << 10)
/* Where its size does not show its cost, small work also fills at most a batch divided by this.
 * That must be less than GROWTH, or the work's own batches could never show that it is small. */
#define SMALL_DIVISOR 4

/* About the longest that a batch should keep other clients from the device. */
#define FULL_TIME (50 * MILLISECOND)

/* Low latency lasts this long after small work comes. */
#define LOW_LATENCY_WINDOW (250 * MILLISECOND)
/* Meanwhile so many bulk batches may share a device, and each should take about this long, waits
 * included. A CPU's must outlast the time slices of the operating system. */
#define LOW_LATENCY_BATCHES 2
#define SHORT_TIME_ON_GPU (2000 * MICROSECOND)
#define SHORT_TIME_ON_CPU (10 * MILLISECOND)
/* To be that short, a batch may occupy as little as a GPU's width divided by this. */
#define SHORT_WIDTH_DIVISOR 8
/* Short time slices cost less than short batches do, so they go on for this much longer. */
#define SHORT_SLICES_WINDOW (2 * SECOND)

/* A batch has overrun once it has taken this many times FULL_TIME. Its items then aim for half of
 * that. */
#define OVERRUN 4
/* A few quick queries say little about many, so a batch size grows by at most this factor. */
#define GROWTH 8
/* Each chunk step may take FULL_TIME divided by this. */
#define CHUNK_STEP_DIVISOR 4

/* A streamed batch is long. So for this long after other bulk has run, streaming leaves it a slot.
 */
#define SHARED_WINDOW SECOND
/* A streamed batch takes as long for a job's first request as for all, so the first waits for the
 * rest: for the last such batch's time divided by this, up to FULL_TIME. */
#define DELAY_DIVISOR 8

/* How many clients to look through for an idle slot's work. Small items may wait in thousands, but
 * not for long. */
static const unsigned look_ahead[PRIORITIES] = {[PRIORITY_SMALL] = 32, [PRIORITY_BULK] = 1024};

static struct device_queue device_queue_for(const struct device_caps *device)
{
    uint32_t width = device->width;
    uint64_t time = device->gpu ? SHORT_TIME_ON_GPU : SHORT_TIME_ON_CPU;
    return (struct device_queue){
        .full = {FULL_TIME, FULL_TIME / CHUNK_STEP_DIVISOR, width, false},
        .low_latency = {time, time, device->gpu ? howmany(width, SHORT_WIDTH_DIVISOR) : width,
                        true},
    };
}

void batcher_init(struct batcher *batcher, const struct device_monitor *monitor, bool coalesce)
{
    *batcher = (struct batcher){.monitor = monitor, .coalesce = coalesce};
    EACH_DEVICE (device, engine_devices(monitor->engine))
        batcher->devices[device] = device_queue_for(&monitor->engine->devices[device]);
    for (enum priority priority = 0; priority < PRIORITIES; priority++)
        list_init(&batcher->queues[priority]);
}

/* ---- Work items ---- */

void client_queues_init(struct client_queues *client)
{
    client->was_bulk = false;
    for (enum priority priority = 0; priority < PRIORITIES; priority++) {
        list_init(&client->queues[priority].items);
        list_init(&client->queues[priority].in_batcher);
    }
}

/* The bytes that the item's first so many queries take in a batch. */
static size_t work_item_bytes(const struct work_item *item, uint32_t queries)
{
    if (op_has(item->op, IN_POINTS))
        return queries * tree_row_size(&item->index->data.tree->shape);
    const uint64_t *starts = item->element_starts;
    return (starts != NULL ? starts[queries] - starts[0] : queries) * item->element_size;
}

static uint32_t work_item_parallelism(const struct work_item *item)
{
    return item->op->parallelism != NULL ? item->op->parallelism(&item->index->data) : 1;
}

static uint32_t work_item_min_queries(const struct work_item *item)
{
    return item->op->min_queries != NULL ? item->op->min_queries(&item->index->data) : 1;
}

static bool fits(const struct batch *batch, const struct work_item *item, uint32_t queries)
{
    if (item->op->max_queries != NULL &&
        batch->used.queries + queries > item->op->max_queries(&batch->capacity, &item->index->data))
        return false;
    return work_item_bytes(item, queries) <= batch_byte_room(batch) &&
           work_item_results(item, queries) <= batch_result_room(batch);
}

/* How many of that many queries have room in the batch. */
static uint32_t work_item_fitting(const struct work_item *item, const struct batch *batch,
                                  uint32_t queries)
{
    uint32_t fit = fits(batch, item, queries) ? queries : 0;
    while (queries - fit > 1) {
        uint32_t middle = fit + (queries - fit) / 2;
        if (fits(batch, item, middle))
            fit = middle;
        else
            queries = middle;
    }
    return fit;
}

/* Whether the item's size alone makes it bulk. */
static bool work_item_is_large(const struct work_item *item)
{
    uint32_t queries = item->queries;
    return queries > SMALL_QUERIES || work_item_results(item, queries) > SMALL_RESULTS ||
           work_item_bytes(item, queries) > SMALL_BYTES;
}

static uint32_t batch_size_key(const struct work_item *item, const struct batch_limits *limits)
{
    return workload_key(item->op, &item->group, limits->low_latency);
}

/* If each query is split many ways, it takes few to occupy the device. */
static uint32_t min_batch_size_of(const struct work_item *item, const struct batch_limits *limits)
{
    return howmany(limits->min_queries, work_item_parallelism(item));
}

/* How many such queries would fill a batch. */
static uint32_t batch_size_of(const struct work_item *item, unsigned device,
                              const struct batch_limits *limits)
{
    uint32_t batch_size =
        item->own_batch_size > 0
            ? item->own_batch_size
            : batch_size_get(&item->index->batch_sizes[device], batch_size_key(item, limits));
    batch_size = batch_size > 0 ? batch_size : min_batch_size_of(item, limits);
    return item->max_batch_size > 0 ? MIN(batch_size, item->max_batch_size) : batch_size;
}

static bool is_small(const struct batcher *batcher, const struct work_item *item)
{
    /* However few, streamed queries may wait for many chunks, and must not take the small slot. */
    if (work_item_is_large(item) || item->op->reads == READS_EVERYTHING ||
        (item->max_batch_size > 0 && item->queries * SMALL_DIVISOR > item->max_batch_size) ||
        index_is_streamed(item->index, item->op))
        return false;
    if (item->op->reads != READS_UNKNOWN || item->queries == 1)
        return true;

    /* The item looks small, but only earlier batches can tell how much it reads. */
    uint32_t batch_size = 0;
    EACH_DEVICE (device, item->index->placement.devices) {
        const struct device_queue *queue = &batcher->devices[device];
        batch_size = MAX(batch_size, batch_size_of(item, device, &queue->full));
        batch_size = MAX(batch_size, batch_size_of(item, device, &queue->low_latency));
    }
    return item->queries * SMALL_DIVISOR <= batch_size;
}

/* ---- Waiting ---- */

static void classify(struct batcher *batcher, struct work_item *item, uint64_t now)
{
    bool small = is_small(batcher, item);
    if (item->resumed) {
        /* A few queries may turn out to have long lists. */
        item->priority = small ? item->priority : PRIORITY_BULK;
        return;
    }
    /* The odd end of a bulk job is no reason to slow it. */
    if (small && !item->client->was_bulk)
        atomic_store_explicit(&batcher->low_latency_until, now + LOW_LATENCY_WINDOW,
                              memory_order_relaxed);
    item->client->was_bulk = !small;
    item->priority = small ? PRIORITY_SMALL : PRIORITY_BULK;
}

void batcher_add(struct batcher *batcher, struct work_item *item, uint64_t now)
{
    classify(batcher, item, now);
    struct class_queue *queue = &item->client->queues[item->priority];
    if (list_empty(&queue->items))
        list_append(&batcher->queues[item->priority], &queue->in_batcher);
    (item->resumed ? list_prepend : list_append)(&queue->items, &item->link);
    item->waiting = true;
    item->added = now;
}

bool batcher_remove(struct work_item *item)
{
    if (!item->waiting)
        return false;
    struct class_queue *queue = &item->client->queues[item->priority];
    item->waiting = false;
    list_remove(&item->link);
    if (list_empty(&queue->items))
        list_remove(&queue->in_batcher);
    return true;
}

/* The next item of the client's queue with this link, or NULL. */
static struct work_item *front_of(struct list *link)
{
    struct list *items = &CONTAINER_OF(link, struct class_queue, in_batcher)->items;
    return list_empty(items) ? NULL : work_item_at(items->next);
}

static bool can_share(const struct work_item *one, const struct work_item *other)
{
    return one->index == other->index && one->op == other->op;
}

/* Small batches take about as long whatever their size, so they are timed apart from bulk. */
static uint32_t cost_key(const struct work_item *item)
{
    return workload_key(item->op, &item->group, item->priority == PRIORITY_SMALL);
}

static unsigned device_for(const struct batcher *batcher, const struct work_item *item,
                           uint64_t now)
{
    const struct device_monitor *monitor = batcher->monitor;
    device_set candidates = index_active_devices(item->index, item->op);
    if (candidates == 0) /* any worker can return it to its loop */
        candidates = monitor_usable(monitor, engine_devices(monitor->engine));
    return choose_device(monitor->engine, &item->index->costs, cost_key(item), candidates,
                         batcher->loads, now);
}

static unsigned max_bulk_batches(const struct batcher *batcher, uint64_t now)
{
    return now < batcher->low_latency_until ? LOW_LATENCY_BATCHES : BULK_SLOTS;
}

static bool has_room(const struct batcher *batcher, unsigned device, enum priority priority,
                     uint64_t now)
{
    const struct device_queue *queue = &batcher->devices[device];
    return batcher->loads[device] < ENGINE_SLOTS &&
           (priority == PRIORITY_SMALL || (queue->bulk_slots < BULK_SLOTS &&
                                           queue->bulk_batches < max_bulk_batches(batcher, now)));
}

static bool must_give_way(const struct batcher *batcher, unsigned device,
                          const struct work_item *item, uint64_t now)
{
    return item->priority == PRIORITY_BULK && now < batcher->shared_until &&
           batcher->devices[device].streams + 1 >= max_bulk_batches(batcher, now) &&
           index_is_streamed(item->index, item->op);
}

/* Gives each device that has room the first item that would choose it. Returns those devices. */
static device_set assign_devices(struct batcher *batcher, enum priority priority, uint64_t now)
{
    device_set vacant = 0, assigned = 0;
    EACH_DEVICE (device, engine_devices(batcher->monitor->engine)) {
        batcher->devices[device].next[priority] = NULL;
        vacant |= has_room(batcher, device, priority, now) ? device_bit(device) : 0;
    }
    const struct work_item *ahead = NULL;
    unsigned seen = 0;
    LIST_EACH (link, &batcher->queues[priority]) {
        if (assigned == vacant || seen++ == look_ahead[priority])
            break;
        struct work_item *item = front_of(link);
        if (ahead != NULL && can_share(ahead, item))
            continue;
        ahead = item;
        unsigned device = device_for(batcher, item, now);
        if ((vacant & ~assigned & device_bit(device)) != 0 &&
            !must_give_way(batcher, device, item, now)) {
            batcher->devices[device].next[priority] = item;
            assigned |= device_bit(device);
        }
    }
    return assigned;
}

device_set batcher_ready_for(struct batcher *batcher, uint64_t now)
{
    return assign_devices(batcher, PRIORITY_SMALL, now) |
           assign_devices(batcher, PRIORITY_BULK, now);
}

/* Whether the item may be the first of many requests for a streamed index that could share its
 * batch, and no client's next bulk is for anything else. */
static bool may_delay(struct batcher *batcher, const struct work_item *first)
{
    if (!batcher->coalesce || first->index->streaming_time == 0 || first->resumed ||
        first->op->reads == READS_EVERYTHING || !work_item_is_large(first))
        return false;
    LIST_EACH (link, &batcher->queues[PRIORITY_BULK]) {
        if (!can_share(first, front_of(link)))
            return false;
    }
    return true;
}

uint64_t batcher_delay(struct batcher *batcher, unsigned device, uint64_t now)
{
    struct device_queue *queue = &batcher->devices[device];
    const struct work_item *first = queue->next[PRIORITY_BULK];
    if (queue->next[PRIORITY_SMALL] != NULL || !may_delay(batcher, first))
        return 0;
    /* The end is set once, or a client that replaced each request with another would put it off for
     * ever. */
    if (queue->delay_until == 0)
        queue->delay_until =
            first->added + MIN(first->index->streaming_time / DELAY_DIVISOR, FULL_TIME);
    return MAX(queue->delay_until, now) - now;
}

/* ---- Taking ---- */

/* Gives the item as much of the batch as it can use. Returns false if there is none left.
 * `left` is the fraction of the batch's time that is still free. */
static bool add_to_batch(const struct batch_plan *plan, struct work_item *item, double *left)
{
    struct batch *batch = plan->batch;
    uint32_t batch_size = batch_size_of(item, plan->device, &plan->limits);
    uint32_t queries = MIN(batch_query_room(batch), item->queries);
    queries =
        work_item_fitting(item, batch, MIN(queries, (uint32_t)lround(MAX(*left, 0) * batch_size)));
    if (queries == 0)
        return false;
    *left -= (double)queries / batch_size;
    device_set devices =
        plan->index->placement.chunks > 0 ? plan->active : device_bit(plan->device);
    atomic_store_explicit(&item->devices, devices, memory_order_relaxed);
    item->slice.queries = queries;
    item->slice.batch_size = batch_size;
    item->slice.first_query = batch->used.queries;
    item->slice.first_result = batch->used.results;
    item->slice.input = batch_add(batch, work_item_bytes(item, queries), queries,
                                  (uint32_t)work_item_results(item, queries), item->group);
    return true;
}

/* Items that were preempted keep apart from the rest, and bulk ones from each other too. That shows
 * whose queries are the costly ones. */
static bool mixes_with(const struct work_item *item, const struct work_item *other)
{
    return item->own_batch_size > 0 ? other->own_batch_size > 0 && item->priority == PRIORITY_SMALL
                                    : other->own_batch_size == 0;
}

static bool belongs(const struct work_item *item, const struct batch_plan *plan)
{
    return item != NULL && item->index == plan->index && item->op == plan->batch->op &&
           (list_empty(&plan->items) || mixes_with(item, work_item_at(plan->items.next)));
}

/* Clients that were served go to the back. Those that want another index or op keep their places,
 * so their turn comes next. */
static void take_items(struct batcher *batcher, struct batch_plan *plan)
{
    struct list *queues = &batcher->queues[plan->priority];
    struct list served = EMPTY_LIST(served);

    bool room = true;
    double left = 1;
    LIST_EACH (link, queues) {
        for (struct work_item *item; belongs(item = front_of(link), plan);) {
            room = (batcher->coalesce || plan->batch->used.groups == 0) &&
                   add_to_batch(plan, item, &left);
            if (!room)
                break;
            list_remove(link);
            list_append(&served, link);
            batcher_remove(item);
            list_append(&plan->items, &item->link);
        }
        if (!room)
            break;
    }
    list_splice(queues, &served);
}

static void lay_out(struct batcher *batcher, struct batch_plan *plan, const struct work_item *first,
                    uint64_t now)
{
    struct engine *engine = batcher->monitor->engine;
    const struct device_queue *queue = &batcher->devices[plan->device];
    bool low_latency = plan->priority == PRIORITY_BULK && now < batcher->low_latency_until;
    plan->limits = low_latency ? queue->low_latency : queue->full;
    plan->batch = engine->batch_for(engine, plan->device, plan->slot, plan->index->device_index);
    batch_clear(plan->batch, first->op);
    take_items(batcher, plan);
}

void batcher_take(struct batcher *batcher, struct batch_plan *plan, uint64_t now)
{
    struct device_queue *queue = &batcher->devices[plan->device];
    bool has_bulk = queue->next[PRIORITY_BULK] != NULL;
    bool is_bulk = queue->next[PRIORITY_SMALL] == NULL || (has_bulk && queue->bulk_is_owed);

    plan->priority = is_bulk ? PRIORITY_BULK : PRIORITY_SMALL;
    struct work_item *first = queue->next[plan->priority];
    assert(first != NULL);
    plan->index = first->index;
    plan->active = index_active_devices(first->index, first->op);
    plan->streams = is_bulk && placement_streams(&plan->index->placement, plan->active);
    plan->concurrency = ++batcher->loads[plan->device];
    list_init(&plan->items);
    if ((plan->active & device_bit(plan->device)) != 0) {
        lay_out(batcher, plan, first, now);
    } else {
        batcher_remove(first);
        list_append(&plan->items, &first->link);
    }

    queue->bulk_slots += is_bulk;
    queue->bulk_batches += is_bulk;
    queue->streams += plan->streams;
    if (is_bulk)
        queue->delay_until = 0;
    if (has_bulk)
        queue->bulk_is_owed = !is_bulk;
    if (is_bulk && !plan->streams)
        batcher->shared_until = now + SHARED_WINDOW;
}

void batcher_finish(struct batcher *batcher, const struct batch_plan *plan, uint64_t now)
{
    bool is_bulk = plan->priority == PRIORITY_BULK;
    batcher->devices[plan->device].bulk_batches -= is_bulk;
    batcher->devices[plan->device].streams -= plan->streams;
    if (plan->elapsed == 0)
        return;
    const struct work_item *first = work_item_at(plan->items.next);
    if (work_item_is_large(first))
        plan->index->streaming_time = plan->streams ? plan->elapsed : 0;
    /* A batch in chunks is the work of all its devices, and says nothing of one. */
    if (plan->index->placement.chunks > 0)
        return;
    double cost = (double)plan->elapsed / plan->concurrency;
    device_costs_record(&plan->index->costs, plan->device, cost_key(first),
                        is_bulk ? cost / plan->batch->used.queries : cost, plan->elapsed, now);
}

void batcher_free_slot(struct batcher *batcher, struct batch_plan *plan)
{
    batcher->loads[plan->device] -= plan->index != NULL;
    batcher->devices[plan->device].bulk_slots -= plan->priority == PRIORITY_BULK;
    *plan = (struct batch_plan){.device = plan->device, .slot = plan->slot};
}

/* ---- Overruns ---- */

/* How far a batch that has taken so long is on its way to an overrun. */
static double lateness(uint64_t elapsed, uint32_t chunk_steps)
{
    return (double)elapsed / (OVERRUN * FULL_TIME * (1 + (double)chunk_steps / CHUNK_STEP_DIVISOR));
}

/* So many queries as a batch size, but not fewer than are worth a batch. */
static uint32_t as_batch_size(const struct work_item *item, double queries)
{
    return (uint32_t)MAX(MIN(queries, INT32_MAX), work_item_min_queries(item));
}

static void set_batch_size(const struct batch_plan *plan, const struct work_item *item,
                           uint32_t batch_size)
{
    batch_size_set(&item->index->batch_sizes[plan->device], batch_size_key(item, &plan->limits),
                   batch_size);
}

static bool is_shared(const struct batch_plan *plan)
{
    /* Each client's items lie together. */
    return work_item_at(plan->items.next)->client != work_item_at(plan->items.previous)->client;
}

static bool should_be_bulk(const struct batch_plan *plan)
{
    return plan->priority == PRIORITY_SMALL && !is_shared(plan);
}

bool batcher_wants_low_latency(const struct batcher *batcher, const struct batch_plan *plan,
                               uint64_t elapsed, uint64_t now)
{
    uint64_t until = batcher->low_latency_until;
    return (until > 0 && now < until + SHORT_SLICES_WINDOW) ||
           work_item_at(plan->items.next)->own_batch_size > 0 ||
           (!plan->streams && elapsed > 2 * FULL_TIME);
}

bool batcher_has_overrun(const struct batch_plan *plan, uint64_t elapsed, uint32_t chunk_steps)
{
    return lateness(elapsed, chunk_steps) > 1 &&
           (plan->batch->used.queries > work_item_min_queries(work_item_at(plan->items.next)) ||
            should_be_bulk(plan));
}

bool batcher_is_blocking(const struct batcher *batcher, const struct batch_plan *plan, uint64_t now)
{
    const struct client_queues *own = work_item_at(plan->items.next)->client;
    for (enum priority priority = 0; priority < PRIORITIES; priority++) {
        LIST_EACH (link, &batcher->queues[priority]) {
            const struct work_item *next = front_of(link);
            if (next->client != own && next->added + FULL_TIME < now)
                return true;
        }
    }
    return is_shared(plan);
}

void batcher_preempt(const struct batch_plan *plan)
{
    LIST_EACH (link, &plan->items) {
        struct work_item *item = work_item_at(link);
        uint32_t queries = MIN(plan->batch->used.queries, item->slice.batch_size);
        item->own_batch_size = as_batch_size(item, (double)queries / GROWTH);
        set_batch_size(plan, item, item->own_batch_size);
        item->priority = should_be_bulk(plan) ? PRIORITY_BULK : item->priority;
    }
}

/* ---- Learning ---- */

void batcher_learn(const struct batch_plan *plan, uint64_t elapsed, uint32_t chunk_steps)
{
    const struct batch_limits *limits = &plan->limits;
    uint64_t due = limits->time + chunk_steps * limits->chunk_step_time;
    double planned = 0;
    /* So many queries would get half-way to an overrun. */
    double bearable =
        plan->batch->used.queries / MAX(2 * lateness(elapsed, chunk_steps), 1.0 / GROWTH);
    LIST_EACH (link, &plan->items) {
        struct work_item *item = work_item_at(link);
        planned += (double)item->slice.queries / item->slice.batch_size;
        item->own_batch_size = item->own_batch_size > 0 ? as_batch_size(item, bearable) : 0;
    }

    double factor = planned / MAX((double)elapsed / (double)due, 1.0 / GROWTH);
    /* A late batch of one time slice waited for others, and would wait as long if it were smaller.
     */
    if (plan->took_one_slice)
        factor = MAX(factor, 2 * planned);
    if (factor <= 1 && (elapsed <= due || plan->took_one_slice))
        return; /* a batch far from full is mostly overhead */
    /* A short batch's time is much at the mercy of other slots, so it is only half believed. */
    if (limits->low_latency)
        factor = sqrt(MAX(factor, 1.0 / GROWTH));

    LIST_EACH (link, &plan->items) {
        const struct work_item *item = work_item_at(link);
        double least = MIN(min_batch_size_of(item, limits), bearable);
        if (item->own_batch_size == 0)
            set_batch_size(plan, item,
                           as_batch_size(item, MAX(item->slice.batch_size * factor, least)));
    }
}
