/* The range traversal: reads whatever parts of a tree may hold a query's key range, and shows them
 * to a visitor. It goes in no special order, because a range does not shrink as k-NN's bound does.
 * The same source serves GPUs and CPUs.
 *
 * To keep a device busy with few queries, each is split into 2^`split_bits` work items, which share
 * out the leaves by the low bits of their numbers. A subgroup takes a work item.
 *
 * It is also both ends of a flush. As the source, it pairs the query with each open leaf in place
 * of reading it. As the sink, a work item is a pair, and the visitor gets the tiles that passed the
 * filter, without their boxes.
 *
 * A kernel includes this, defines `struct visitor` and the four visit_ functions, and calls
 * traverse().
 *
 * Defines: those of search.h and workgroup.h; VECTOR, or else those of subgroup.h;
 * RANGES_ARE_BALLS, if every range starts at key 0 and ends with the last id of its key; and
 * FLUSHING, for a build that is the source and the sink. One build for all three would be 10%
 * slower on an H100. */
#ifndef KERNELS_RANGE_TRAVERSAL_H
#define KERNELS_RANGE_TRAVERSAL_H

#include "kernels/flush/flush.h"

/* The lowest member of a set; meaningless for an empty one. */
INLINE uint lowest(uint set)
{
    return TILE - 1 - clz(set & -set);
}

#if VECTOR
#include "kernels/range/node_simd.h"
#else
#include "kernels/range/node_warp.h"
#endif

/* A query's range starts its `range_stride` words of `ranges`. A launch takes `count` work items:
 * from the `first`, by `order` unless that is null; or those in `stopped`; or from the `first` of
 * the `candidates`, which number pairs. One that has read `budget` tiles and nodes, or finds no
 * room for its pairs, adds its state to `stopping`. */
#define RANGE_ARGUMENTS                                                                          \
    SEARCH_ARGUMENTS, uint point_count, global const ulong *restrict ranges, uint range_stride,  \
        global const uint *restrict order, uint split_bits, uint first, uint count, uint budget, \
        global const struct range_state *restrict stopped,                                       \
        global struct range_state *restrict stopping,                                            \
        global struct round_counters *restrict counters, global struct pair *restrict pairs,     \
        uint pair_capacity, uint stripes, global const uint *restrict candidates,                \
        global const uint4 *restrict masks

typedef struct {
    global const ulong *ranges;
    global const uint *order;
    uint range_stride, split_bits, first, count, budget;
    global const struct range_state *stopped;
    global struct range_state *stopping;
    global struct round_counters *counters;
    global struct pair *pairs;
    uint pair_capacity, stripes;
    global const uint *candidates;
    global const uint4 *masks;
    global struct trace *traces;
} range_launch;

#define RANGE_LAUNCH                                                                        \
    ((range_launch){ranges, order, range_stride, split_bits, first, count, budget, stopped, \
                    stopping, counters, pairs, pair_capacity, stripes, candidates, masks, traces})

/* One work item's way through the tree. */
typedef struct {
    uint work_item, row;
    query_row query;
    projected_query projected;
    neighbour first, last;
    uint excluded_id;

    uint ours, our_mask; /* the bits that the numbers of its tiles have in common */
    cursor at;
    uint unvisited;         /* of that node's boxes */
    uint first_tile, shift; /* the node's, and the bits of how many are in each of its boxes */
    uint tiles_read, nodes_read;
} traversal;

/* The boxes that are still to visit in each node above. It is apart from the traversal, which can
 * then stay in registers. */
typedef uint box_stack[MAX_LEVELS - 1];

/* ---- The visitor, which all lanes call together ---- */

typedef struct visitor visitor;

/* Before a work item, or the rest of one. Returning false skips it. */
INLINE bool visit_begin(visitor *v, subgroup sg, traversal *t,
                        global const struct key_range *range);

/* Gets the `open` boxes of a node, which may hold some of the range, and returns those to look
 * into. So it can take a box whole. */
INLINE uint visit_boxes(visitor *v, subgroup sg, search in, const traversal *t, keys near,
                        uint open);

INLINE void visit_tile(visitor *v, subgroup sg, search in, const traversal *t, uint tile,
                       keys found);

INLINE void visit_end(visitor *v, subgroup sg, const traversal *t);

/* Of the work items that share a box, the one that has its first tile may take it whole. */
INLINE bool takes_whole_boxes(const traversal *t)
{
    return (t->ours & ((1U << t->shift) - 1)) == 0;
}

/* How many points are in a box that is not padding. */
INLINE uint points_in_box(const traversal *t, uint point_count, uint box)
{
    uint before_it = (t->first_tile + (box << t->shift)) * TILE;
    return min(point_count - before_it, TILE << t->shift);
}

/* The points of a tile that are in the range, and not left out. */
INLINE uint points_in_range(subgroup sg, search in, const traversal *t, uint tile, keys found)
{
    uint near_enough = keys_below(sg, found, t->last.key + 1), inside = 0;
    EACH_OF (lane, sg, near_enough) {
        neighbour point = neighbour_of(AT(found, lane), in.ids[tile * TILE + lane]);
        bool out = before(point, t->first) || before(t->last, point) || point.id == t->excluded_id;
        inside |= (uint)!out << lane;
    }
    return subgroup_or(sg, inside);
}

/* ---- Moving ---- */

INLINE void enter_box(traversal *t, uint box)
{
    t->at = descend(t->at, box);
    t->unvisited = ALL_BOXES;
    t->first_tile += box << t->shift;
    t->shift -= TILE_BITS;
}

/* Moves to the first of the node's `open` boxes, or else to the next that is open above. Returns
 * false at the end. */
INLINE bool advance(traversal *t, box_stack stack, uint open)
{
    for (; open == 0; open = stack[t->at.depth]) {
        if (t->at.depth == 0)
            return false;
        t->at = ascend(t->at);
        t->shift += TILE_BITS;
        t->first_tile &= ~((TILE << t->shift) - 1);
    }
    stack[t->at.depth] = open & (open - 1);
    enter_box(t, lowest(open));
    return true;
}

/* Loops over this subgroup's part of its work-group's share of the launch. */
#define EACH_WORK_ITEM(nth, launch)                                           \
    for (uint share = ((launch).count - 1) / get_num_groups(0) + 1,           \
              nth = get_group_id(0) * share + subgroup_in_group(),            \
              end = min((uint)(get_group_id(0) + 1) * share, (launch).count); \
         nth < end; nth += SUBGROUPS)

#ifdef FLUSHING
#define is_source(launch) (!(launch).candidates)
#define is_sink(launch) (!is_source(launch))
#else
#define is_source(launch) false
#define is_sink(launch) false
#endif

INLINE global const struct key_range *range_of(range_launch launch, uint row)
{
    return (global const struct key_range *)(launch.ranges + row * launch.range_stride);
}

/* Starts the launch's nth work item, at the root or where it stopped. Returns false if its range is
 * empty. */
INLINE bool start_work_item(traversal *t, box_stack stack, search in, range_launch launch, uint nth)
{
    t->work_item = launch.stopped ? launch.stopped[nth].work_item : launch.first + nth;
    t->our_mask = ((1U << launch.split_bits) - 1) * TILE;
    t->ours = t->work_item * TILE & t->our_mask;
    t->at = ROOT;
    t->unvisited = ALL_BOXES;
    t->first_tile = t->tiles_read = t->nodes_read = 0;
    t->shift = (in.levels - 1) * TILE_BITS;
    if (is_sink(launch)) {
        t->row = launch.pairs[launch.candidates[t->work_item]].row;
    } else {
        uint position = t->work_item >> launch.split_bits;
        t->row = launch.order ? launch.order[position] : position;
    }
    if (launch.stopped) {
        global const struct range_state *state = launch.stopped + nth;
        while (t->at.depth < state->depth) {
            stack[t->at.depth] = state->stack[t->at.depth];
            enter_box(t, state->first_tile >> t->shift & LANE_MASK);
        }
        t->unvisited = state->stack[state->depth];
    }

    global const struct key_range *range = range_of(launch, t->row);
    load_query(&t->query, in, t->row);
    load_projected(&t->projected, in, t->row);
    note_tiles_read(&t->projected, PLAIN_BOXES_AFTER + 1);
    t->first = neighbour_of((bits)range->first_key, range->first_id);
    t->last = neighbour_of((bits)range->last_key, range->last_id);
    t->excluded_id = range->excluded_id;
    return !before(t->last, t->first);
}

INLINE void stop_work_item(subgroup sg, const traversal *t, box_stack stack, range_launch launch)
{
    if (sg.lane != 0)
        return;
    global struct range_state *state = launch.stopping + atomic_inc(&launch.counters->unfinished);
    state->work_item = t->work_item;
    state->first_tile = t->first_tile;
    state->depth = t->at.depth;
    for (uint depth = 0; depth < t->at.depth; depth++)
        state->stack[depth] = stack[depth];
    state->stack[t->at.depth] = t->unvisited;
}

/* ---- Reading a node ---- */

/* The node's boxes that hold any of this work item's tiles. */
INLINE uint our_boxes(const traversal *t)
{
    const uint with_bit[TILE_BITS] = {0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0, 0xff00ff00, 0xffff0000};
    uint boxes = t->unvisited, ours = t->ours >> t->shift, mask = t->our_mask >> t->shift;
    if (mask % TILE == 0)
        return boxes;
    UNROLL
    for (uint bit = 0; bit < TILE_BITS; bit++) {
        if (mask >> bit & 1)
            boxes &= ours >> bit & 1 ? with_bit[bit] : ~with_bit[bit];
    }
    return boxes;
}

/* Of our boxes, those that may hold a point of the range. */
INLINE uint boxes_in_range(subgroup sg, search in, const traversal *t, keys near)
{
    uint open = keys_below(sg, near, t->last.key + 1) & our_boxes(t);
#ifndef RANGES_ARE_BALLS
    if (t->first.key > 0)
        open &= ~keys_below(sg, far_keys(sg, in, t->at, &t->projected), t->first.key);
    if (t->last.id != NO_ID) {
        /* Ids settle ties, which keeps a query out of a million duplicates. */
        uint late = 0;
        EACH_OF (box, sg, open & ~keys_below(sg, near, t->last.key))
            late |= (uint)(in.box_ids[t->at.node * TILE + box] > t->last.id) << box;
        open &= ~subgroup_or(sg, late);
    }
#endif
    return open;
}

/* Pairs the query with those leaves under the node. Returns false if there is no room. */
INLINE bool add_pairs(subgroup sg, search in, const traversal *t, range_launch launch, uint leaves)
{
    uint first = 0;
    if (sg.lane == 0)
        first = atomic_add(&launch.counters->claimed, popcount(leaves));
    first = from_leader(sg, first);
    if (first >= launch.pair_capacity)
        return false;
    EACH_OF (box, sg, leaves)
        add_pair(in, launch.pairs + first + members_below(leaves, box), launch.counters,
                 launch.stripes, leaf_of(in, t->at, box), t->row);
    if (launch.traces && sg.lane == 0)
        atomic_add(&launch.traces[t->row].leaves, popcount(leaves));
    return true;
}

/* Returns whether the work item is finished. If not, it has stopped at a node. */
INLINE bool run_work_item(visitor *v, subgroup sg, search in, traversal *t, box_stack stack,
                          range_launch launch)
{
    do {
        keys near = near_keys(sg, in, t->at, &t->projected);
        uint open = visit_boxes(v, sg, in, t, near, boxes_in_range(sg, in, t, near));
        if (is_leaf(in, t->at)) {
            for (; open != 0; open &= open - 1, t->tiles_read++) {
                uint tile = t->first_tile + lowest(open);
                visit_tile(v, sg, in, t, tile, tile_keys(sg, in, tile, &t->query));
            }
        } else if (is_source(launch) && open != 0 && is_above_leaves(in, t->at)) {
            t->unvisited = open;
            if (!add_pairs(sg, in, t, launch, open))
                return false;
            open = 0;
        }
        if (!advance(t, stack, open))
            return true;
    } while (t->tiles_read + ++t->nodes_read < launch.budget);
    return false;
}

/* Shows the visitor each tile of a pair that passed the filter. */
INLINE void visit_candidates(visitor *v, subgroup sg, search in, traversal *t, range_launch launch)
{
    uint pair = launch.candidates[t->work_item], first_tile = launch.pairs[pair].leaf * TILE;
    uint4 mask = launch.masks[pair];
    for (uint rest = TILES_IN_MASK(mask); rest != 0; t->tiles_read++) {
        uint bit = FIRST_TILE >> clz(rest), tile = first_tile + clz(rest);
        rest ^= bit;
        visit_tile(v, sg, in, t, tile, candidate_keys(sg, in, tile, &t->query, mask & bit));
    }
}

/* For the whole work-group. */
INLINE void traverse(visitor *v, subgroup sg, search in, range_launch launch)
{
    EACH_WORK_ITEM (nth, launch) {
        traversal t;
        box_stack stack;
        if (!start_work_item(&t, stack, in, launch, nth) ||
            !visit_begin(v, sg, &t, range_of(launch, t.row)))
            continue;
        if (is_sink(launch))
            visit_candidates(v, sg, in, &t, launch);
        else if (!run_work_item(v, sg, in, &t, stack, launch))
            stop_work_item(sg, &t, stack, launch);
        visit_end(v, sg, &t);
        if (launch.traces && sg.lane == 0) {
            launch.traces[t.row].backend = BACKEND;
            atomic_inc(&launch.traces[t.row].passes);
            atomic_add(&launch.traces[t.row].tiles, t.tiles_read);
        }
    }
}

#endif
