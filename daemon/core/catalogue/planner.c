#include "daemon/core/catalogue/planner.h"

#include <limits.h>
#include <sys/param.h>

#include "daemon/index/kdtree/chunk.h"

/* One is searched while the next is filled. */
#define MIN_CACHE_ENTRIES 2U
/* To stream at full speed, deliveries must be able to run ahead of the slowest batch. */
#define AMPLE_CACHE_ENTRIES 4U
/* Berths are all of one size, so the last chunk's may be nearly empty. */
#define MIN_CHUNKS 8U
/* Each costs every batch a few launches. Beyond this many, they would gain little on streaming. */
#define MAX_RESIDENT_CHUNKS 256U
/* A lone query waits for whole chunks: about 10 ms for each of this size. */
#define MAX_STREAMED_CHUNK (UINT64_C(256) << 20)

struct problem {
    struct engine *engine;
    const struct dataset_shape *shape;
    const struct tree_shape *tree; /* the outline's, if it is of a tree */
    device_set devices, best;
    const uint64_t *room;
    unsigned stream_percent; /* of the room */
};

uint64_t plan_footprint(struct engine *engine, unsigned device, const struct dataset_shape *shape)
{
    return shape->kind == &inverted_kind ? shape->corpus.size
                                         : engine->footprint(engine, device, &shape->tree);
}

static bool has_type(const struct device_caps *caps, const struct dataset_shape *shape)
{
    return shape->kind == &inverted_kind || shape->tree.type != SCALAR_F64 || caps->has_f64;
}

/* UINT64_MAX, if the device cannot allocate one of its arrays. */
static uint64_t size_on(struct engine *engine, unsigned device, const struct dataset_shape *shape)
{
    if (shape->kind->measure(shape).largest_part > engine->devices[device].largest_part)
        return UINT64_MAX;
    return plan_footprint(engine, device, shape);
}

static bool plan_whole(struct plan *plan, const struct problem *problem)
{
    *plan = (struct plan){0};
    EACH_DEVICE (device, problem->devices) {
        uint64_t bytes = size_on(problem->engine, device, problem->shape);
        if (bytes < UINT64_MAX && bytes <= problem->room[device]) {
            plan->placement.devices |= device_bit(device);
            plan->bytes[device] = bytes;
        }
    }
    return (plan->placement.devices & problem->best) != 0;
}

/* ---- Chunks ---- */

static uint64_t cache_entry_size(const struct problem *problem, unsigned device, uint32_t leaves)
{
    const struct dataset_shape chunk =
        dataset_shape_of_tree(chunk_shape(problem->tree, leaves, 0), 0);
    return size_on(problem->engine, device, &chunk);
}

/* Gives each device as many berths as that percentage of its room holds, if that is enough to work
 * with. Returns how many the best have in all. */
static uint32_t cut(struct placement *placement, const struct problem *problem, uint32_t leaves,
                    unsigned percent)
{
    uint64_t map = chunk_top_tree_shape(problem->tree, leaves).size;
    *placement =
        (struct placement){.chunks = chunk_count(problem->tree, leaves), .chunk_leaves = leaves};
    EACH_DEVICE (device, problem->devices) {
        uint64_t room = problem->room[device] - MIN(map, problem->room[device]);
        uint64_t size = cache_entry_size(problem, device, leaves);
        if (room / size < MIN_CACHE_ENTRIES)
            continue;
        bool is_standby = (problem->best & device_bit(device)) == 0;
        uint64_t cache_entries = is_standby ? 0 : MIN(room / size, UINT32_MAX) * percent / 100;
        placement->cache_entries[device] =
            (uint32_t)MAX(MIN(cache_entries, placement->chunks), MIN_CACHE_ENTRIES);
        placement->devices |= device_bit(device);
        placement->standby |= is_standby ? device_bit(device) : 0;
    }
    return placement_cache_entries(placement, problem->best);
}

static uint32_t largest_chunk(const struct tree_shape *shape)
{
    uint32_t leaves = 1;
    while (leaves * 2 * MIN_CHUNKS <= shape->leaves)
        leaves *= 2;
    return leaves;
}

static bool plan_resident(struct placement *placement, const struct problem *problem)
{
    for (uint32_t leaves = largest_chunk(problem->tree);
         leaves > 0 && chunk_count(problem->tree, leaves) <= MAX_RESIDENT_CHUNKS; leaves /= 2) {
        uint32_t cache_entries = cut(placement, problem, leaves, 100);
        if (cache_entries < placement->chunks)
            continue;
        EACH_DEVICE (device, placement->devices & problem->best) {
            uint32_t share =
                howmany(placement->cache_entries[device] * placement->chunks, cache_entries);
            placement->cache_entries[device] = MAX(share, MIN_CACHE_ENTRIES);
        }
        return true;
    }
    return false;
}

static bool streams_well(const struct placement *placement, const struct problem *problem)
{
    bool any = false;
    EACH_DEVICE (device, placement->devices & problem->best)
        any |= placement->cache_entries[device] >= AMPLE_CACHE_ENTRIES &&
               cache_entry_size(problem, device, placement->chunk_leaves) <= MAX_STREAMED_CHUNK;
    return any;
}

/* The largest chunks that stream well, or else the smallest that have room. */
static bool plan_streamed(struct placement *placement, const struct problem *problem)
{
    bool found = false;
    for (uint32_t leaves = largest_chunk(problem->tree);
         leaves > 0 && chunk_count(problem->tree, leaves) <= MAX_CHUNKS; leaves /= 2) {
        struct placement smaller;
        if (cut(&smaller, problem, leaves, problem->stream_percent) == 0)
            continue;
        *placement = smaller;
        found = true;
        if (streams_well(placement, problem))
            break;
    }
    return found;
}

static bool plan_chunks(struct plan *plan, const struct problem *problem)
{
    struct placement *placement = &plan->placement;
    *plan = (struct plan){0};
    if (!plan_resident(placement, problem) && !plan_streamed(placement, problem))
        return false;
    uint32_t leaves = placement->chunk_leaves;
    EACH_DEVICE (device, placement->devices)
        plan->bytes[device] =
            chunk_top_tree_shape(problem->tree, leaves).size +
            placement->cache_entries[device] * cache_entry_size(problem, device, leaves);
    return true;
}

/* ---- Plans ---- */

static bool solve(struct plan *plan, struct engine *engine, const struct dataset_shape *shape,
                  device_set devices, const uint64_t *room, unsigned stream_percent)
{
    struct problem problem = {engine, shape, &shape->tree, .room = room,
                              .stream_percent = stream_percent};
    int rank = INT_MIN;
    EACH_DEVICE (device, devices) {
        const struct device_caps *caps = &engine->devices[device];
        if (!has_type(caps, shape))
            continue;
        problem.devices |= device_bit(device);
        if (caps->rank > rank)
            problem.best = 0;
        rank = MAX(rank, caps->rank);
        problem.best |= caps->rank == rank ? device_bit(device) : 0;
    }
    return plan_whole(plan, &problem) ||
           (shape->kind == &kdtree_kind && plan_chunks(plan, &problem));
}

bool plan_make(struct plan *plan, struct engine *engine, const struct dataset_shape *shape,
               device_set devices, const uint64_t room[MAX_DEVICES])
{
    return solve(plan, engine, shape, devices, room, 50);
}

bool plan_fill(struct plan *plan, struct engine *engine, const struct dataset_shape *shape,
               device_set devices, const uint64_t room[MAX_DEVICES])
{
    return solve(plan, engine, shape, devices, room, 100);
}

uint64_t plan_min_room(struct engine *engine, unsigned device, const struct dataset_shape *shape)
{
    if (!has_type(&engine->devices[device], shape))
        return UINT64_MAX;
    uint64_t least = size_on(engine, device, shape);
    if (shape->kind == &inverted_kind)
        return least;
    const struct tree_shape *tree = &shape->tree;
    const struct problem problem = {.engine = engine, .tree = tree};
    for (uint32_t leaves = largest_chunk(tree);
         leaves > 0 && chunk_count(tree, leaves) <= MAX_CHUNKS; leaves /= 2) {
        uint64_t entry = cache_entry_size(&problem, device, leaves);
        if (entry < UINT64_MAX)
            least = MIN(least, chunk_top_tree_shape(tree, leaves).size + MIN_CACHE_ENTRIES * entry);
    }
    return least;
}
