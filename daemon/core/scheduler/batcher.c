#include "daemon/core/scheduler/batcher.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

/* About the longest that a batch should keep other clients from the device. */
#define FULL_TIME (50 * MILLISECOND)
/* The same for bulk while small searches are about. Two such batches share the device, so each has
 * half of this. A CPU's must outlast the scheduler's own slices. */
#define BRIEF_TIME_ON_GPU (2000 * MICROSECOND)
#define BRIEF_TIME_ON_CPU (10 * MILLISECOND)
/* To be brief, a batch may occupy as little as one in this many parts of a GPU. */
#define BRIEF_PARTS 8
/* How many of its batches may be on the device meanwhile, and how long that lasts after a small
 * search. */
#define BRIEF_BATCHES 2
#define BRIEF_SPELL (250 * MILLISECOND)
/* Brief time slices cost less than brief batches do, so they go on for this much longer. */
#define BRIEF_SLICES_SPELL (2 * SECOND)

/* A batch has overrun once it has taken this many times a full one's time. Its searches then aim
 * for half of that. */
#define OVERRUN 4
/* A few quick queries say little about many, so batches grow by steps. */
#define GROWTH 8
/* A visit to a chunk may take one in this many parts of a full batch's time. */
#define VISIT_PARTS 4
/* A streamed batch is long, so others must not have to wait for one after each of their slices. */
#define SHARED_SPELL SECOND
/* It is as long for a job's first request as for all, so that one waits for the rest: for one part
 * in this many of the last such batch's time, up to a full batch's. */
#define LINGER_PARTS 8
/* How far down the queue to look for an idle slot's work. Small searches may wait in thousands, but
 * not for long. */
static const unsigned look_ahead[TRAFFICS] = {[TRAFFIC_SMALL] = 32, [TRAFFIC_BULK] = 1024};

static struct outlet outlet_for(const struct device_caps *device)
{
    uint32_t width = device->width;
    uint64_t brief = device->gpu ? BRIEF_TIME_ON_GPU : BRIEF_TIME_ON_CPU;
    return (struct outlet){
        .full = {FULL_TIME, FULL_TIME / VISIT_PARTS, width, false},
        .brief = {brief, brief, device->gpu ? howmany(width, BRIEF_PARTS) : width, true},
    };
}

void batcher_init(struct batcher *batcher, const struct device_monitor *monitor, bool coalesce)
{
    *batcher = (struct batcher){.monitor = monitor, .coalesce = coalesce};
    EACH_DEVICE (device, engine_devices(monitor->engine))
        batcher->outlets[device] = outlet_for(&monitor->engine->devices[device]);
    for (enum traffic traffic = 0; traffic < TRAFFICS; traffic++)
        list_init(&batcher->lanes[traffic]);
}

/* ---- Waiting ---- */

static uint32_t kind_of(const struct demand *demand, const struct ration *ration)
{
    return pace_kind(demand->op, &demand->group, ration->is_brief);
}

/* With many teams each, it takes few queries to occupy the device. */
static uint32_t least_pace_of(const struct demand *demand, const struct ration *ration)
{
    return howmany(ration->least, demand_teams(demand));
}

/* How many such queries would fill a batch. */
static uint32_t pace_of(const struct demand *demand, unsigned device, const struct ration *ration)
{
    uint32_t pace = demand->own_pace > 0
                        ? demand->own_pace
                        : pace_get(&demand->index->paces[device], kind_of(demand, ration));
    pace = pace > 0 ? pace : least_pace_of(demand, ration);
    return demand->most_in_batch > 0 ? MIN(pace, demand->most_in_batch) : pace;
}

static bool is_small(const struct batcher *batcher, const struct demand *demand)
{
    enum heft heft = demand_heft(demand);
    if (heft != HEFT_UNKNOWN)
        return heft == HEFT_SMALL;
    uint32_t pace = 0;
    EACH_DEVICE (device, demand->index->placement.devices) {
        const struct outlet *outlet = &batcher->outlets[device];
        pace = MAX(pace, pace_of(demand, device, &outlet->full));
        pace = MAX(pace, pace_of(demand, device, &outlet->brief));
    }
    return demand_is_slight(demand, pace);
}

static void classify(struct batcher *batcher, struct demand *demand, uint64_t now)
{
    bool small = is_small(batcher, demand);
    if (demand->resumed) {
        /* A few queries may turn out to have long lists. */
        demand->traffic = small ? demand->traffic : TRAFFIC_BULK;
        return;
    }
    /* The odd end of a bulk job is no reason to slow it. */
    if (small && !demand->line->was_bulk)
        atomic_store_explicit(&batcher->brief_until, now + BRIEF_SPELL, memory_order_relaxed);
    demand->line->was_bulk = !small;
    demand->traffic = small ? TRAFFIC_SMALL : TRAFFIC_BULK;
}

void batcher_add(struct batcher *batcher, struct demand *demand, uint64_t now)
{
    classify(batcher, demand, now);
    struct lane *lane = &demand->line->lanes[demand->traffic];
    if (list_empty(&lane->demands))
        list_append(&batcher->lanes[demand->traffic], &lane->in_batcher);
    (demand->resumed ? list_prepend : list_append)(&lane->demands, &demand->link);
    demand->waiting = true;
    demand->added = now;
}

bool batcher_remove(struct demand *demand)
{
    if (!demand->waiting)
        return false;
    struct lane *lane = &demand->line->lanes[demand->traffic];
    demand->waiting = false;
    list_remove(&demand->link);
    if (list_empty(&lane->demands))
        list_remove(&lane->in_batcher);
    return true;
}

/* The next demand of the lane with this link, or NULL. */
static struct demand *front_of(struct list *link)
{
    struct list *demands = &CONTAINER_OF(link, struct lane, in_batcher)->demands;
    return list_empty(demands) ? NULL : demand_at(demands->next);
}

static bool can_share(const struct demand *one, const struct demand *other)
{
    return one->index == other->index && one->op == other->op;
}

/* Small batches take about as long whatever their size, so the two are timed apart. */
static uint32_t timing_kind(const struct demand *demand)
{
    return pace_kind(demand->op, &demand->group, demand->traffic == TRAFFIC_SMALL);
}

static unsigned device_for(const struct batcher *batcher, const struct demand *demand, uint64_t now)
{
    const struct device_monitor *monitor = batcher->monitor;
    device_set candidates = index_active_devices(demand->index, demand->op);
    if (candidates == 0) /* any runner can send it home */
        candidates = monitor_usable(monitor, engine_devices(monitor->engine));
    return dispatch_choose(monitor->engine, &demand->index->timings, timing_kind(demand),
                           candidates, batcher->loads, now);
}

static unsigned most_bulk_batches(const struct batcher *batcher, uint64_t now)
{
    return now < batcher->brief_until ? BRIEF_BATCHES : BULK_SLOTS;
}

static bool has_room(const struct batcher *batcher, unsigned device, enum traffic traffic,
                     uint64_t now)
{
    const struct outlet *outlet = &batcher->outlets[device];
    return batcher->loads[device] < ENGINE_SLOTS &&
           (traffic == TRAFFIC_SMALL || (outlet->bulk_slots < BULK_SLOTS &&
                                         outlet->bulk_batches < most_bulk_batches(batcher, now)));
}

static bool must_give_way(const struct batcher *batcher, unsigned device,
                          const struct demand *demand, uint64_t now)
{
    return demand->traffic == TRAFFIC_BULK && now < batcher->shared_until &&
           batcher->outlets[device].streams + 1 >= most_bulk_batches(batcher, now) &&
           index_is_streamed(demand->index, demand->op);
}

/* Gives each device that has room the first demand that would choose it. Returns those devices. */
static device_set find_takers(struct batcher *batcher, enum traffic traffic, uint64_t now)
{
    device_set vacant = 0, takers = 0;
    EACH_DEVICE (device, engine_devices(batcher->monitor->engine)) {
        batcher->outlets[device].next[traffic] = NULL;
        vacant |= has_room(batcher, device, traffic, now) ? device_bit(device) : 0;
    }
    const struct demand *ahead = NULL;
    unsigned seen = 0;
    LIST_EACH (link, &batcher->lanes[traffic]) {
        if (takers == vacant || seen++ == look_ahead[traffic])
            break;
        struct demand *demand = front_of(link);
        if (ahead != NULL && can_share(ahead, demand))
            continue;
        ahead = demand;
        unsigned device = device_for(batcher, demand, now);
        if ((vacant & ~takers & device_bit(device)) != 0 &&
            !must_give_way(batcher, device, demand, now)) {
            batcher->outlets[device].next[traffic] = demand;
            takers |= device_bit(device);
        }
    }
    return takers;
}

device_set batcher_ready_for(struct batcher *batcher, uint64_t now)
{
    return find_takers(batcher, TRAFFIC_SMALL, now) | find_takers(batcher, TRAFFIC_BULK, now);
}

/* Whether it may be the first of many requests for a streamed index that could share its batch, and
 * no client's next bulk is for anything else. */
static bool may_linger(struct batcher *batcher, const struct demand *first)
{
    if (!batcher->coalesce || first->index->streaming_time == 0 || first->resumed ||
        first->op->reads == READS_EVERYTHING || !demand_is_large(first))
        return false;
    LIST_EACH (link, &batcher->lanes[TRAFFIC_BULK]) {
        if (!can_share(first, front_of(link)))
            return false;
    }
    return true;
}

uint64_t batcher_linger(struct batcher *batcher, unsigned device, uint64_t now)
{
    struct outlet *outlet = &batcher->outlets[device];
    const struct demand *first = outlet->next[TRAFFIC_BULK];
    if (outlet->next[TRAFFIC_SMALL] != NULL || !may_linger(batcher, first))
        return 0;
    /* Set once, or a client that replaced each request with another would put it off for ever. */
    if (outlet->linger_until == 0)
        outlet->linger_until =
            first->added + MIN(first->index->streaming_time / LINGER_PARTS, FULL_TIME);
    return MAX(outlet->linger_until, now) - now;
}

/* ---- Taking ---- */

/* Gives the demand as much of the batch as it can use. Returns false if there is none left.
 * `left` is the part of the ration that is still free. */
static bool seat(const struct party *party, struct demand *demand, double *left)
{
    struct batch *batch = party->batch;
    uint32_t pace = pace_of(demand, party->device, &party->ration);
    uint32_t queries = MIN(batch_query_room(batch), demand->queries);
    queries = demand_fitting(demand, batch, MIN(queries, (uint32_t)lround(MAX(*left, 0) * pace)));
    if (queries == 0)
        return false;
    *left -= (double)queries / pace;
    device_set holders =
        party->index->placement.chunks > 0 ? party->active : device_bit(party->device);
    atomic_store_explicit(&demand->holders, holders, memory_order_relaxed);
    demand->slice.queries = queries;
    demand->slice.pace = pace;
    demand->slice.first_query = batch->used.queries;
    demand->slice.first_result = batch->used.results;
    demand->slice.coordinates = batch_add(batch, demand_bytes(demand, queries), queries,
                                          (uint32_t)demand_results(demand, queries), demand->group);
    return true;
}

/* What was preempted keeps apart from other searches, and bulk from its like too, which shows whose
 * queries are the costly ones. */
static bool mixes_with(const struct demand *demand, const struct demand *other)
{
    return demand->own_pace > 0 ? other->own_pace > 0 && demand->traffic == TRAFFIC_SMALL
                                : other->own_pace == 0;
}

static bool belongs(const struct demand *demand, const struct party *party)
{
    return demand != NULL && demand->index == party->index && demand->op == party->batch->op &&
           (list_empty(&party->demands) || mixes_with(demand, demand_at(party->demands.next)));
}

/* Lanes that were served go to the back. Those that want another index or op keep their places,
 * so their turn comes next. */
static void upload(struct batcher *batcher, struct party *party)
{
    struct list *lanes = &batcher->lanes[party->traffic];
    struct list served;
    list_init(&served);

    bool room = true;
    double left = 1;
    LIST_EACH (link, lanes) {
        for (struct demand *demand; belongs(demand = front_of(link), party);) {
            room =
                (batcher->coalesce || party->batch->used.groups == 0) && seat(party, demand, &left);
            if (!room)
                break;
            list_remove(link);
            list_append(&served, link);
            batcher_remove(demand);
            list_append(&party->demands, &demand->link);
        }
        if (!room)
            break;
    }
    list_splice(lanes, &served);
}

static void lay_out(struct batcher *batcher, struct party *party, const struct demand *first,
                    uint64_t now)
{
    struct engine *engine = batcher->monitor->engine;
    const struct outlet *outlet = &batcher->outlets[party->device];
    bool is_brief = party->traffic == TRAFFIC_BULK && now < batcher->brief_until;
    party->ration = is_brief ? outlet->brief : outlet->full;
    party->batch =
        engine->batch_for(engine, party->device, party->slot, party->index->device_index);
    batch_clear(party->batch, first->op);
    upload(batcher, party);
}

void batcher_take(struct batcher *batcher, struct party *party, uint64_t now)
{
    struct outlet *outlet = &batcher->outlets[party->device];
    bool has_bulk = outlet->next[TRAFFIC_BULK] != NULL;
    bool is_bulk = outlet->next[TRAFFIC_SMALL] == NULL || (has_bulk && outlet->bulk_is_owed);

    party->traffic = is_bulk ? TRAFFIC_BULK : TRAFFIC_SMALL;
    struct demand *first = outlet->next[party->traffic];
    assert(first != NULL);
    party->index = first->index;
    party->active = index_active_devices(first->index, first->op);
    party->streams = is_bulk && placement_streams(&party->index->placement, party->active);
    party->company = ++batcher->loads[party->device];
    list_init(&party->demands);
    if ((party->active & device_bit(party->device)) != 0) {
        lay_out(batcher, party, first, now);
    } else {
        batcher_remove(first);
        list_append(&party->demands, &first->link);
    }

    outlet->bulk_slots += is_bulk;
    outlet->bulk_batches += is_bulk;
    outlet->streams += party->streams;
    if (is_bulk)
        outlet->linger_until = 0;
    if (has_bulk)
        outlet->bulk_is_owed = !is_bulk;
    if (is_bulk && !party->streams)
        batcher->shared_until = now + SHARED_SPELL;
}

void batcher_finish(struct batcher *batcher, const struct party *party, uint64_t now)
{
    bool is_bulk = party->traffic == TRAFFIC_BULK;
    batcher->outlets[party->device].bulk_batches -= is_bulk;
    batcher->outlets[party->device].streams -= party->streams;
    if (party->elapsed == 0)
        return;
    const struct demand *first = demand_at(party->demands.next);
    if (demand_is_large(first))
        party->index->streaming_time = party->streams ? party->elapsed : 0;
    /* One in chunks is the work of all its devices. */
    if (party->index->placement.chunks > 0)
        return;
    double cost = (double)party->elapsed / party->company;
    timings_note(&party->index->timings, party->device, timing_kind(first),
                 is_bulk ? cost / party->batch->used.queries : cost, party->elapsed, now);
}

void batcher_vacate(struct batcher *batcher, struct party *party)
{
    batcher->loads[party->device] -= party->index != NULL;
    batcher->outlets[party->device].bulk_slots -= party->traffic == TRAFFIC_BULK;
    *party = (struct party){.device = party->device, .slot = party->slot};
}

/* ---- Overruns ---- */

/* How far a batch that has taken so long is on its way to an overrun. */
static double lateness(uint64_t elapsed, uint32_t chunk_steps)
{
    return (double)elapsed / (OVERRUN * FULL_TIME * (1 + (double)chunk_steps / VISIT_PARTS));
}

/* So many queries as a pace, unless fewer would take as long. */
static uint32_t as_pace(const struct demand *demand, double queries)
{
    return (uint32_t)MAX(MIN(queries, INT32_MAX), demand_fewest(demand));
}

static void teach(const struct party *party, const struct demand *demand, uint32_t pace)
{
    pace_set(&demand->index->paces[party->device], kind_of(demand, &party->ration), pace);
}

static bool is_shared(const struct party *party)
{
    /* Each client's demands lie together. */
    return demand_at(party->demands.next)->line != demand_at(party->demands.previous)->line;
}

static bool should_be_bulk(const struct party *party)
{
    return party->traffic == TRAFFIC_SMALL && !is_shared(party);
}

bool batcher_wants_brief_slices(const struct batcher *batcher, const struct party *party,
                                uint64_t elapsed, uint64_t now)
{
    uint64_t until = batcher->brief_until;
    return (until > 0 && now < until + BRIEF_SLICES_SPELL) ||
           demand_at(party->demands.next)->own_pace > 0 ||
           (!party->streams && elapsed > 2 * FULL_TIME);
}

bool batcher_has_overrun(const struct party *party, uint64_t elapsed, uint32_t chunk_steps)
{
    return lateness(elapsed, chunk_steps) > 1 &&
           (party->batch->used.queries > demand_fewest(demand_at(party->demands.next)) ||
            should_be_bulk(party));
}

bool batcher_is_in_the_way(const struct batcher *batcher, const struct party *party, uint64_t now)
{
    const struct line *own = demand_at(party->demands.next)->line;
    for (enum traffic traffic = 0; traffic < TRAFFICS; traffic++) {
        LIST_EACH (link, &batcher->lanes[traffic]) {
            const struct demand *next = front_of(link);
            if (next->line != own && next->added + FULL_TIME < now)
                return true;
        }
    }
    return is_shared(party);
}

void batcher_preempt(const struct party *party)
{
    LIST_EACH (link, &party->demands) {
        struct demand *demand = demand_at(link);
        uint32_t queries = MIN(party->batch->used.queries, demand->slice.pace);
        demand->own_pace = as_pace(demand, (double)queries / GROWTH);
        teach(party, demand, demand->own_pace);
        demand->traffic = should_be_bulk(party) ? TRAFFIC_BULK : demand->traffic;
    }
}

/* ---- Learning ---- */

void batcher_learn(const struct party *party, uint64_t elapsed, uint32_t chunk_steps)
{
    const struct ration *ration = &party->ration;
    uint64_t due = ration->time + chunk_steps * ration->visit_time;
    double planned = 0;
    /* So many queries would get half-way to an overrun. */
    double bearable =
        party->batch->used.queries / MAX(2 * lateness(elapsed, chunk_steps), 1.0 / GROWTH);
    LIST_EACH (link, &party->demands) {
        struct demand *demand = demand_at(link);
        planned += (double)demand->slice.queries / demand->slice.pace;
        demand->own_pace = demand->own_pace > 0 ? as_pace(demand, bearable) : 0;
    }

    double factor = planned / MAX((double)elapsed / (double)due, 1.0 / GROWTH);
    /* If that was late, it waited for others' slices, and would wait as long if it were smaller. */
    if (party->took_one_slice)
        factor = MAX(factor, 2 * planned);
    if (factor <= 1 && (elapsed <= due || party->took_one_slice))
        return; /* a batch far from full is mostly overhead */
    /* A brief batch's time is much at the mercy of other slots, so it is only half believed. */
    if (ration->is_brief)
        factor = sqrt(MAX(factor, 1.0 / GROWTH));

    LIST_EACH (link, &party->demands) {
        const struct demand *demand = demand_at(link);
        double least = MIN(least_pace_of(demand, ration), bearable);
        if (demand->own_pace == 0)
            teach(party, demand, as_pace(demand, MAX(demand->slice.pace * factor, least)));
    }
}
