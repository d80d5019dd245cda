#include "daemon/service/batcher.h"

#include <math.h>
#include <sys/param.h>

#include "proto/util/clock.h"

/* A small search is within all three. libknnd's parts of a large one are beyond at least one. */
#define SMALL_QUERIES 256
#define SMALL_RESULTS (16 << 10)
#define SMALL_BYTES (64 << 10)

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

void line_init(struct line *line)
{
    line->was_bulk = false;
    for (enum traffic traffic = 0; traffic < TRAFFICS; traffic++) {
        list_init(&line->lanes[traffic].demands);
        list_init(&line->lanes[traffic].in_batcher);
    }
}

void batcher_init(struct batcher *batcher, const struct engine *engine, bool coalesce)
{
    const struct ration on_gpu = {BRIEF_TIME_ON_GPU, howmany(engine->width, BRIEF_PARTS), true};
    const struct ration on_cpu = {BRIEF_TIME_ON_CPU, engine->width, true};
    *batcher = (struct batcher){
        .coalesce = coalesce,
        .full = {FULL_TIME, engine->width, false},
        .brief = engine->gpu ? on_gpu : on_cpu,
    };
    for (enum traffic traffic = 0; traffic < TRAFFICS; traffic++)
        list_init(&batcher->lanes[traffic]);
}

/* ---- Waiting ---- */

static size_t row_size_of(const struct demand *demand)
{
    return tree_row_size(&demand->index->tree->shape);
}

static void classify(struct batcher *batcher, struct demand *demand, uint64_t now)
{
    size_t queries = demand->queries;
    bool small = queries <= SMALL_QUERIES && queries * demand->ask.k <= SMALL_RESULTS &&
                 queries * row_size_of(demand) <= SMALL_BYTES;
    /* The odd end of a bulk job is no reason to slow it. */
    if (small && !demand->line->was_bulk)
        batcher->brief_until = now + BRIEF_SPELL;
    demand->line->was_bulk = !small;
    demand->traffic = small ? TRAFFIC_SMALL : TRAFFIC_BULK;
}

void batcher_add(struct batcher *batcher, struct demand *demand, uint64_t now)
{
    if (!demand->resumed)
        classify(batcher, demand, now);
    struct lane *lane = &demand->line->lanes[demand->traffic];
    if (list_empty(&lane->demands))
        list_append(&batcher->lanes[demand->traffic], &lane->in_batcher);
    (demand->resumed ? list_prepend : list_append)(&lane->demands, &demand->link);
    demand->waiting = true;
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

/* The index that this traffic wants next, or NULL if none of it may go. */
static struct index *next_index(const struct batcher *batcher, enum traffic traffic, uint64_t now)
{
    bool held_back = traffic == TRAFFIC_BULK &&
                     (batcher->bulk_slots == BULK_SLOTS ||
                      (now < batcher->brief_until && batcher->bulk_batches >= BRIEF_BATCHES));
    const struct list *lanes = &batcher->lanes[traffic];
    return held_back || list_empty(lanes) ? NULL : front_of(lanes->next)->index;
}

bool batcher_is_ready(const struct batcher *batcher, uint64_t now)
{
    return next_index(batcher, TRAFFIC_SMALL, now) != NULL ||
           next_index(batcher, TRAFFIC_BULK, now) != NULL;
}

/* ---- Taking ---- */

/* Gives the demand as much of the batch as it can use. Returns false if there is none left.
 * `left` is the part of the ration that is still free. */
static bool seat(struct batch *batch, struct demand *demand, const struct ration *ration,
                 double *left)
{
    size_t row_size = row_size_of(demand);
    uint32_t pace = pace_get(&demand->index->paces, &demand->ask, ration->is_brief);
    pace = MAX(pace, ration->least);

    uint32_t room = batch_room(batch, row_size, demand->ask.k);
    uint32_t queries = MIN(MIN(room, (uint32_t)lround(MAX(*left, 0) * pace)), demand->queries);
    if (queries == 0)
        return false;
    *left -= (double)queries / pace;
    demand->slice.queries = queries;
    demand->slice.pace = pace;
    demand->slice.first_result = batch->used.results;
    demand->slice.coordinates = batch_add(batch, row_size, queries, demand->ask);
    return true;
}

/* Lanes that were served go to the back. Those that want another index keep their places, so
 * their turn comes next. */
static void admit(struct batcher *batcher, struct batch *batch, struct party *party)
{
    struct list *lanes = &batcher->lanes[party->traffic];
    struct list served;
    list_init(&served);

    bool room = true;
    double left = 1;
    LIST_EACH (link, lanes) {
        for (struct demand *demand; (demand = front_of(link)) && demand->index == party->index;) {
            room = (batcher->coalesce || batch->used.asks == 0) &&
                   seat(batch, demand, party->ration, &left);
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

void batcher_take(struct batcher *batcher, struct batch *batch, struct party *party, uint64_t now)
{
    struct index *small = next_index(batcher, TRAFFIC_SMALL, now);
    struct index *bulk = next_index(batcher, TRAFFIC_BULK, now);
    bool is_bulk = small == NULL || (bulk != NULL && batcher->bulk_is_owed);

    party->index = is_bulk ? bulk : small;
    party->traffic = is_bulk ? TRAFFIC_BULK : TRAFFIC_SMALL;
    party->ration = is_bulk && now < batcher->brief_until ? &batcher->brief : &batcher->full;
    list_init(&party->demands);
    batch_clear(batch);
    admit(batcher, batch, party);

    batcher->bulk_slots += is_bulk;
    batcher->bulk_batches += is_bulk;
    if (bulk != NULL)
        batcher->bulk_is_owed = !is_bulk;
}

void batcher_finish(struct batcher *batcher, const struct party *party)
{
    batcher->bulk_batches -= party->traffic == TRAFFIC_BULK;
}

void batcher_vacate(struct batcher *batcher, const struct party *party)
{
    batcher->bulk_slots -= party->traffic == TRAFFIC_BULK;
}

/* ---- Learning ---- */

void batcher_learn(const struct party *party, uint64_t elapsed)
{
    const struct ration *ration = party->ration;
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
        pace_set(&demand->index->paces, &demand->ask, ration->is_brief,
                 (uint32_t)MIN(demand->slice.pace * factor, INT32_MAX));
    }
}
