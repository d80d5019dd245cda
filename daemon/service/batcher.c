#include "daemon/service/batcher.h"

#include <math.h>
#include <sys/param.h>

#include "proto/util/clock.h"

/* A small search is within all three. libknnd's parts of a large one are beyond at least one. */
#define SMALL_QUERIES 256
#define SMALL_RESULTS (16 << 10)
#define SMALL_BYTES (64 << 10)
/* A small count also takes at most one in this many parts of a batch. Less than GROWTH, or its own
 * batches could not show that. */
#define SMALL_PARTS 4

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

/* A few quick queries say little about many, so batches grow by steps. */
#define GROWTH 8
/* A selection reads the points again for each digit of a key. It takes up to this many scans' time.
 */
#define SELECT_SCANS 10
/* A batch may take longer for each chunk of its index, and for each byte if that is streamed. Its
 * visits and its copies are a small part of these times, even on a slow host. */
#define CHUNKS_PER_BRIEF_TIME 2
#define STREAM_TIME_PER_BYTE 1

void line_init(struct line *line)
{
    line->was_bulk = false;
    for (enum traffic traffic = 0; traffic < TRAFFICS; traffic++) {
        list_init(&line->lanes[traffic].demands);
        list_init(&line->lanes[traffic].in_batcher);
    }
}

static struct outlet outlet_for(const struct traits *device, uint64_t timeout)
{
    /* Batches that were safe for a CPU would cost it a third of its speed. */
    bool is_capped = device->gpu && timeout > 0;
    double most = is_capped ? device->scan_rate * (double)timeout / ENGINE_SLOTS : INFINITY;
    uint32_t width = device->width;
    const struct ration on_gpu = {BRIEF_TIME_ON_GPU, howmany(width, BRIEF_PARTS), true, most};
    const struct ration on_cpu = {BRIEF_TIME_ON_CPU, width, true, most};
    return (struct outlet){.full = {FULL_TIME, width, false, most},
                           .brief = device->gpu ? on_gpu : on_cpu};
}

void batcher_init(struct batcher *batcher, const struct fleet *fleet, bool coalesce,
                  uint64_t timeout)
{
    *batcher = (struct batcher){.fleet = fleet, .coalesce = coalesce};
    EACH_DEVICE (device, engine_devices(fleet->engine))
        batcher->outlets[device] = outlet_for(&fleet->engine->devices[device], timeout);
    for (enum traffic traffic = 0; traffic < TRAFFICS; traffic++)
        list_init(&batcher->lanes[traffic]);
}

/* ---- Waiting ---- */

static size_t row_size_of(const struct demand *demand)
{
    return tree_row_size(&demand->index->data.tree->shape);
}

static uint32_t kind_of(const struct demand *demand, const struct ration *ration)
{
    return pace_kind(demand->errand, &demand->ask, ration->is_brief);
}

/* Quick queries do not vouch for the next: one that is equally far from all points reads them all.
 * A batch of those, or its visit to one chunk, must not pass for a hung device. */
static double safe_pace_of(const struct demand *demand, const struct ration *ration)
{
    const struct index *index = demand->index;
    double points = index->placement.chunks > 0 ? (double)index->placement.chunk_leaves * LEAF
                                                : MAX(index->data.tree->shape.points, 1);
    double scan = points * (double)row_size_of(demand);
    return MAX(ration->most_bytes / scan / (demand->errand == ERRAND_SELECT ? SELECT_SCANS : 1), 1);
}

/* How many such queries would fill a batch. A tour spreads each over many teams, so it takes few to
 * occupy the device. */
static uint32_t pace_of(const struct demand *demand, unsigned device, const struct ration *ration)
{
    uint32_t spread =
        demand->errand == ERRAND_WALK ? 0 : MIN(demand->index->data.tree->shape.height, MAX_SPREAD);
    uint32_t known = pace_get(&demand->index->paces[device], kind_of(demand, ration));
    uint32_t pace = MAX(known, howmany(ration->least, 1U << spread));
    return demand->index->placement.chunks > 0 ? pace
                                               : (uint32_t)MIN(pace, safe_pace_of(demand, ration));
}

static bool is_small(const struct batcher *batcher, const struct demand *demand)
{
    uint32_t queries = demand->queries;
    if (queries > SMALL_QUERIES || demand_results(demand, queries) > SMALL_RESULTS ||
        queries * row_size_of(demand) > SMALL_BYTES)
        return false;
    /* However few, they may wait for many chunks, and must not take the slot of those that do not.
     */
    const struct placement *placement = &demand->index->placement;
    if (placement->chunks > 0 &&
        placement_streams(placement, index_servers(demand->index, demand->errand)))
        return false;
    /* Few results say nothing of how much a count reads. */
    bool counts = demand->errand == ERRAND_COUNT || demand->errand == ERRAND_PAIRS;
    if (!counts || queries == 1)
        return true;
    uint32_t pace = 0;
    EACH_DEVICE (device, placement->devices) {
        const struct outlet *outlet = &batcher->outlets[device];
        pace = MAX(pace, pace_of(demand, device, &outlet->full));
        pace = MAX(pace, pace_of(demand, device, &outlet->brief));
    }
    return queries * SMALL_PARTS <= pace;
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
        batcher->brief_until = now + BRIEF_SPELL;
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

/* Small batches take about as long whatever their size, so the two are timed apart. */
static uint32_t timing_kind(const struct demand *demand)
{
    return pace_kind(demand->errand, &demand->ask, demand->traffic == TRAFFIC_SMALL);
}

/* The device that should take this traffic's next demand, if it may go. */
static device_set find_taker(const struct batcher *batcher, enum traffic traffic, uint64_t now)
{
    if (list_empty(&batcher->lanes[traffic]))
        return 0;
    const struct fleet *fleet = batcher->fleet;
    const struct demand *demand = front_of(batcher->lanes[traffic].next);
    device_set candidates = index_servers(demand->index, demand->errand);
    if (candidates == 0) /* any runner can send it home */
        candidates = fleet_usable(fleet, engine_devices(fleet->engine));
    unsigned device = dispatch_choose(fleet->engine, &demand->index->timings, timing_kind(demand),
                                      candidates, batcher->loads, now);

    const struct outlet *outlet = &batcher->outlets[device];
    bool held_back = traffic == TRAFFIC_BULK &&
                     (outlet->bulk_slots == BULK_SLOTS ||
                      (now < batcher->brief_until && outlet->bulk_batches >= BRIEF_BATCHES));
    return held_back ? 0 : device_bit(device);
}

device_set batcher_ready_for(struct batcher *batcher, uint64_t now)
{
    for (enum traffic traffic = 0; traffic < TRAFFICS; traffic++)
        batcher->takers[traffic] = find_taker(batcher, traffic, now);
    return batcher->takers[TRAFFIC_SMALL] | batcher->takers[TRAFFIC_BULK];
}

/* ---- Taking ---- */

/* How many of that many queries have room for their results. */
static uint32_t fitting(const struct demand *demand, uint32_t queries, uint32_t room)
{
    uint32_t fit = demand_results(demand, queries) <= room ? queries : 0;
    while (queries - fit > 1) {
        uint32_t middle = fit + (queries - fit) / 2;
        if (demand_results(demand, middle) <= room)
            fit = middle;
        else
            queries = middle;
    }
    return fit;
}

/* Gives the demand as much of the batch as it can use. Returns false if there is none left.
 * `left` is the part of the ration that is still free. */
static bool seat(const struct party *party, struct demand *demand, double *left)
{
    struct batch *batch = party->batch;
    size_t row_size = row_size_of(demand);
    uint32_t pace = pace_of(demand, party->device, &party->ration);
    uint32_t queries = MIN(batch_query_room(batch, row_size), demand->queries);
    queries = fitting(demand, MIN(queries, (uint32_t)lround(MAX(*left, 0) * pace)),
                      batch_result_room(batch));
    if (queries == 0)
        return false;
    *left -= (double)queries / pace;
    device_set holders =
        party->index->placement.chunks > 0 ? party->servers : device_bit(party->device);
    atomic_store_explicit(&demand->holders, holders, memory_order_relaxed);
    demand->slice.queries = queries;
    demand->slice.pace = pace;
    demand->slice.first_query = batch->used.queries;
    demand->slice.first_result = batch->used.results;
    demand->slice.coordinates =
        batch_add(batch, row_size, queries, (uint32_t)demand_results(demand, queries), demand->ask);
    return true;
}

static bool belongs(const struct demand *demand, const struct party *party)
{
    return demand != NULL && demand->index == party->index &&
           demand->errand == party->batch->errand;
}

/* Lanes that were served go to the back. Those that want another index or errand keep their places,
 * so their turn comes next. */
static void admit(struct batcher *batcher, struct party *party)
{
    struct list *lanes = &batcher->lanes[party->traffic];
    struct list served;
    list_init(&served);

    bool room = true;
    double left = 1;
    LIST_EACH (link, lanes) {
        for (struct demand *demand; belongs(demand = front_of(link), party);) {
            room =
                (batcher->coalesce || party->batch->used.asks == 0) && seat(party, demand, &left);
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

static struct ration ration_for(const struct batcher *batcher, const struct party *party,
                                uint64_t now)
{
    const struct outlet *outlet = &batcher->outlets[party->device];
    const struct index *index = party->index;
    bool streams = placement_streams(&index->placement, party->servers);
    bool is_brief = party->traffic == TRAFFIC_BULK && now < batcher->brief_until && !streams;
    struct ration ration = is_brief ? outlet->brief : outlet->full;

    /* Chunks cost about as much for few queries as for many, so cutting such a batch short would
     * only make more of them. Others get the device between its visits. */
    uint64_t allowance = index->placement.chunks * outlet->brief.time / CHUNKS_PER_BRIEF_TIME +
                         (streams ? index->data.tree->shape.size * STREAM_TIME_PER_BYTE : 0);
    uint64_t stretch = 1 + allowance / ration.time;
    ration.time *= stretch;
    ration.least = (uint32_t)MIN(ration.least * stretch, INT32_MAX);
    return ration;
}

static void lay_out(struct batcher *batcher, struct party *party, const struct demand *first,
                    uint64_t now)
{
    struct engine *engine = batcher->fleet->engine;
    party->ration = ration_for(batcher, party, now);
    party->stint = (uint32_t)MIN(safe_pace_of(first, &party->ration), INT32_MAX);
    party->batch = engine->batch_for(engine, party->device, party->slot, party->index->holding);
    batch_clear(party->batch, first->errand);
    admit(batcher, party);
}

void batcher_take(struct batcher *batcher, struct party *party, uint64_t now)
{
    device_set own = device_bit(party->device);
    bool has_bulk = batcher->takers[TRAFFIC_BULK] == own;
    bool is_bulk = batcher->takers[TRAFFIC_SMALL] != own || (has_bulk && batcher->bulk_is_owed);

    party->traffic = is_bulk ? TRAFFIC_BULK : TRAFFIC_SMALL;
    struct demand *first = front_of(batcher->lanes[party->traffic].next);
    party->index = first->index;
    party->servers = index_servers(first->index, first->errand);
    party->company = ++batcher->loads[party->device];
    list_init(&party->demands);
    if ((party->servers & own) != 0) {
        lay_out(batcher, party, first, now);
    } else {
        batcher_remove(first);
        list_append(&party->demands, &first->link);
    }

    batcher->outlets[party->device].bulk_slots += is_bulk;
    batcher->outlets[party->device].bulk_batches += is_bulk;
    if (has_bulk)
        batcher->bulk_is_owed = !is_bulk;
}

void batcher_finish(struct batcher *batcher, const struct party *party, uint64_t now)
{
    bool is_bulk = party->traffic == TRAFFIC_BULK;
    batcher->outlets[party->device].bulk_batches -= is_bulk;
    /* One in chunks is the work of all its devices. */
    if (party->elapsed == 0 || party->index->placement.chunks > 0)
        return;
    double cost = (double)party->elapsed / party->company;
    timings_note(&party->index->timings, party->device, timing_kind(demand_at(party->demands.next)),
                 is_bulk ? cost / party->batch->used.queries : cost, party->elapsed, now);
}

void batcher_vacate(struct batcher *batcher, struct party *party)
{
    batcher->loads[party->device] -= party->index != NULL;
    batcher->outlets[party->device].bulk_slots -= party->traffic == TRAFFIC_BULK;
    *party = (struct party){.device = party->device, .slot = party->slot};
}

/* ---- Learning ---- */

void batcher_learn(const struct party *party)
{
    const struct ration *ration = &party->ration;
    uint64_t elapsed = party->elapsed;
    double planned = 0;
    LIST_EACH (link, &party->demands)
        planned += (double)demand_at(link)->slice.queries / demand_at(link)->slice.pace;

    double factor = planned / MAX((double)elapsed / (double)ration->time, 1.0 / GROWTH);
    if (factor <= 1 && elapsed <= ration->time)
        return; /* a batch far from full is mostly overhead */
    /* A brief batch's time is much at the mercy of other slots, so it is only half believed. */
    if (ration->is_brief)
        factor = sqrt(MAX(factor, 1.0 / GROWTH));

    LIST_EACH (link, &party->demands) {
        const struct demand *demand = demand_at(link);
        pace_set(&demand->index->paces[party->device], kind_of(demand, ration),
                 (uint32_t)MIN(demand->slice.pace * factor, INT32_MAX));
    }
}
