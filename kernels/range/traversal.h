/* A tour reads whatever parts of a tree may hold a query's scope, in no special order, because a
 * scope does not shrink as the walk's bound does. The same source serves GPUs and CPUs.
 *
 * To keep a device busy with few queries, each has 2^`spread` teams, which share out the leaves by
 * the low bits of their numbers. One team's part of one query is a turn.
 *
 * Defines: those of search.h and groups.h; and VECTOR, or else those of lanes.h. */
#ifndef KERNELS_RANGE_TRAVERSAL_H
#define KERNELS_RANGE_TRAVERSAL_H

#include "kernels/layout.h"
#include "kernels/lib/real.h"

/* Meaningless for an empty set. */
INLINE uint lowest(uint set)
{
    return TILE - 1 - clz(set & -set);
}

#if VECTOR
#include "kernels/range/node_simd.h"
#else
#include "kernels/range/node_warp.h"
#endif

/* Unless `stopped` is null, the turns are those that stopped in the last launch. One that stops
 * adds its bookmark to `stopping`. `order` may be null. */
#define TOUR_ARGUMENTS                                                                  \
    SEARCH_ARGUMENTS, global const uint *restrict order, uint spread, uint point_count, \
        global const struct key_range *restrict key_ranges, struct turns turns,         \
        global const struct range_state *restrict stopped,                              \
        global struct range_state *restrict stopping,                                   \
        global struct round_counters *restrict counters

typedef struct {
    uint number, row, spread, budget;
    global const struct range_state *state; /* that it resumes from, or null */
    global struct range_state *stopping;
    global struct round_counters *counters;
} tour_turn;

/* This team's part of its group's share of the launch. */
#define EACH_WORK_ITEM(nth)                                                \
    for (uint share = (turns.count - 1) / get_num_groups(0) + 1,           \
              nth = get_group_id(0) * share + subgroup_in_group(),         \
              end = min((uint)(get_group_id(0) + 1) * share, turns.count); \
         nth < end; nth += SUBGROUPS)

INLINE tour_turn locate_turn(tour_turn position, global const uint *order)
{
    position.number = position.state ? position.state->position : position.number;
    position.row =
        order ? order[position.number >> position.spread] : position.number >> position.spread;
    return position;
}

#define TURN(nth)                                                               \
    locate_turn((tour_turn){turns.first + (nth), 0, spread, turns.budget,       \
                            stopped ? stopped + (nth) : 0, stopping, counters}, \
                order)

typedef struct {
    query_row query;
    projected_query projected;
    neighbour first, last;
    uint excluded_id;

    uint ours, our_mask; /* the bits that the numbers of this team's tiles have in common */
    cursor at;
    uint first_tile, shift; /* the node's, and the bits of how many are in each of its boxes */
    uint tiles_read, nodes_read;
} tour;

/* The boxes that are still to visit in each node above. It is apart from the tour, which can then
 * stay in registers. */
typedef uint tour_trail[MAX_LEVELS - 1];

INLINE void tour_descend(tour *way, uint box)
{
    way->at = descend(way->at, box);
    way->first_tile += box << way->shift;
    way->shift -= TILE_BITS;
}

/* At the root, or at the turn's bookmark. Returns false if the scope is empty. */
INLINE bool tour_start(tour *way, tour_trail stack, search in,
                       global const struct key_range *key_range, tour_turn position)
{
    load_query(&way->query, in, position.row);
    load_projected(&way->projected, in, position.row);
    note_tiles_read(&way->projected, PLAIN_BOXES_AFTER + 1);
    way->first = neighbour_of((bits)key_range->first_key, key_range->first_id);
    way->last = neighbour_of((bits)key_range->last_key, key_range->last_id);
    way->excluded_id = key_range->excluded_id;
    way->our_mask = ((1U << position.spread) - 1) * TILE;
    way->ours = position.number * TILE & way->our_mask;
    way->at = ROOT;
    way->first_tile = way->tiles_read = way->nodes_read = 0;
    way->shift = (in.levels - 1) * TILE_BITS;
    while (position.state && way->at.depth < position.state->depth) {
        stack[way->at.depth] = position.state->stack[way->at.depth];
        tour_descend(way, position.state->first_tile >> way->shift & LANE_MASK);
    }
    return !before(way->last, way->first);
}

/* The node's boxes that hold any of this team's tiles. */
INLINE uint our_boxes(const tour *way)
{
    const uint with_bit[TILE_BITS] = {0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0, 0xff00ff00, 0xffff0000};
    uint boxes = ALL_BOXES, ours = way->ours >> way->shift, mask = way->our_mask >> way->shift;
    if (mask % TILE == 0)
        return boxes;
    UNROLL
    for (uint bit = 0; bit < TILE_BITS; bit++) {
        if (mask >> bit & 1)
            boxes &= ours >> bit & 1 ? with_bit[bit] : ~with_bit[bit];
    }
    return boxes;
}

/* Of the teams that share a box, the one that has its first tile takes it when it is taken whole.
 */
INLINE bool takes_whole_boxes(const tour *way)
{
    return (way->ours & ((1U << way->shift) - 1)) == 0;
}

/* Of a box that is not padding. */
INLINE uint points_in(const tour *way, uint point_count, uint box)
{
    uint before_it = (way->first_tile + (box << way->shift)) * TILE;
    return min(point_count - before_it, TILE << way->shift);
}

/* Moves to the first of the node's `open` boxes, or else to the next that is open above. A leaf's
 * boxes are for the caller to read. Returns false at the end. */
INLINE bool tour_advance(tour *way, tour_trail stack, search in, uint open)
{
    for (open = is_leaf(in, way->at) ? 0 : open; open == 0; open = stack[way->at.depth]) {
        if (way->at.depth == 0)
            return false;
        way->at = ascend(way->at);
        way->shift += TILE_BITS;
        way->first_tile &= ~((TILE << way->shift) - 1);
    }
    stack[way->at.depth] = open & (open - 1);
    tour_descend(way, lowest(open));
    return true;
}

/* Like tour_advance(), but it also returns false if it stops at a bookmark. */
INLINE bool tour_next(subgroup sg, tour *way, tour_trail stack, search in, tour_turn position,
                      uint open)
{
    if (!tour_advance(way, stack, in, open))
        return false;
    if (way->tiles_read + ++way->nodes_read < position.budget)
        return true;
    if (sg.lane == 0) {
        global struct range_state *state =
            position.stopping + atomic_inc(&position.counters->unfinished);
        state->position = position.number;
        state->first_tile = way->first_tile;
        state->depth = way->at.depth;
        for (uint depth = 0; depth < way->at.depth; depth++)
            state->stack[depth] = stack[depth];
    }
    return false;
}

/* Runs for each open box, if the node is a leaf. */
#define EACH_TILE(tile, way, in, open)                           \
    for (uint unread = is_leaf(in, (way).at) ? (open) : 0, tile; \
         tile = (way).first_tile + lowest(unread), unread != 0;  \
         unread &= unread - 1, (way).tiles_read++)

/* Of ours, those that may hold a point of the scope. */
INLINE uint boxes_in_scope(subgroup sg, search in, const tour *way)
{
    keys near = near_keys(sg, in, way->at, &way->projected);
    uint open = keys_below(sg, near, way->last.key + 1) & our_boxes(way);
    if (way->first.key > 0)
        open &= ~keys_below(sg, far_keys(sg, in, way->at, &way->projected), way->first.key);
    if (way->last.id == NO_ID)
        return open;
    /* Ids settle ties, which keeps a query out of a million duplicates. */
    uint late = 0;
    EACH_OF (box, sg, open & ~keys_below(sg, near, way->last.key))
        late |= (uint)(in.box_ids[way->at.node * TILE + box] > way->last.id) << box;
    return open & ~team_or(sg, late);
}

INLINE uint points_in_scope(subgroup sg, search in, const tour *way, uint tile, keys found)
{
    uint near_enough = keys_below(sg, found, way->last.key + 1), inside = 0;
    EACH_OF (lane, sg, near_enough) {
        neighbour point = neighbour_of(AT(found, lane), in.ids[tile * TILE + lane]);
        bool out =
            before(point, way->first) || before(way->last, point) || point.id == way->excluded_id;
        inside |= (uint)!out << lane;
    }
    return team_or(sg, inside);
}

INLINE void tour_report(subgroup sg, const tour *way, global struct trace *traces, uint row)
{
    if (traces && sg.lane == 0) {
        traces[row].backend = BACKEND;
        atomic_inc(&traces[row].passes);
        atomic_add(&traces[row].tiles, way->tiles_read);
    }
}

#endif
