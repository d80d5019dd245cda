/* What all kernels that search a tree share: their first arguments, a query's coordinates and
 * parameters, and the way from node to node.
 *
 * Defines: those of metric.h; and DIMENSIONS, AXES and ROTATED. */
#ifndef KERNELS_LIB_SEARCH_H
#define KERNELS_LIB_SEARCH_H

#include "kernels/lib/metric.h"
#include "kernels/lib/real.h"

/* Past a few dozen dimensions, unrolling only costs registers and compile time. */
#define SMALL_ROWS (DIMENSIONS * (F64 + 1) <= 64)
#if SMALL_ROWS
#define EACH_DIMENSION UNROLL
#else
#define EACH_DIMENSION _Pragma("unroll 16")
#endif

/* Each such kernel starts with these arguments, and gathers them by SEARCH. `traces` may be
 * null. */
#define SEARCH_ARGUMENTS                                                                       \
    global const real *restrict tiles, global const uint *restrict ids,                        \
        global const real *restrict boxes, global const uint *restrict box_ids,                \
        global const real *restrict plain_boxes, global const real *restrict periods,          \
        uint tile_count, uint levels, uint first_leaf, uint far_margin,                        \
        global const real *restrict input, uint query_count, uint groups_at, uint group_count, \
        global const real *restrict projections, global struct batch_header *restrict output,  \
        uint result_count, global struct trace *restrict traces

typedef struct {
    global const real *tiles, *boxes, *plain_boxes, *periods;
    global const uint *ids, *box_ids;
    uint tile_count, levels, first_leaf;
    uint far_margin; /* the high word of the margin of a query far from the points */
    global const real *queries;
    global const real *projections; /* if it is rotated: [query][axis, then the margin] */
    global const struct query_group *groups;
    uint group_count;
    global bits *found_keys;
    global uint *found_ids;
} search;

#define SEARCH                                                                                  \
    ((search){tiles, boxes, plain_boxes, periods, ids, box_ids, tile_count, levels, first_leaf, \
              far_margin, input, projections,                                                   \
              (global const struct query_group *)((global const ulong *)input + groups_at),     \
              group_count, (global bits *)(output + 1),                                         \
              (global uint *)((global bits *)(output + 1) + result_count)})

/* ---- Neighbours ---- */

INLINE neighbour result_at(search in, uint result)
{
    return neighbour_of(in.found_keys[result], in.found_ids[result]);
}

INLINE void set_result(search in, uint result, neighbour found)
{
    in.found_keys[result] = found.key;
    in.found_ids[result] = found.id;
}

/* A packed key is a key's leading 27 bits over its lane's number, so that one 32-bit minimum finds
 * both a near key and its lane, in either type. Packed keys only set the order of visits and reject
 * what is clearly beyond the bound. Whatever enters an answer is compared in full. */
#define LANE_MASK (TILE - 1)
#define PACK_KEY(high_word, lane) (((high_word) & ~LANE_MASK) | (lane))
#define VISITED 0xffffffffU

/* The largest packed key of any key up to this one. */
INLINE uint cutoff_for(bits key)
{
    return HIGH_WORD(key) | LANE_MASK;
}

/* Whether a packed key is surely below the bound, and not so close that only the full key can
 * tell. */
INLINE bool well_within(uint packed, uint cutoff)
{
    return (packed | LANE_MASK) < cutoff;
}

/* The bits that packing leaves out, which order keys that pack alike. */
INLINE uint key_low_bits(bits key)
{
    return (uint)(key >> (F64 ? TILE_BITS : 0));
}

/* ---- Queries ---- */

/* What one query takes from its group. */
typedef struct {
    uint k;
    uint excluded_id;
    uint first_result;
    bits max_key;
} query_params;

INLINE query_params params_of(search in, uint row)
{
    global const struct query_group *group = in.groups;
    for (uint count = in.group_count; count > 1; count -= count / 2) {
        if (group[count / 2].first_query <= row)
            group += count / 2;
    }
    uint nth = row - group->first_query;
    return (query_params){
        .k = group->k,
        .excluded_id = group->first_excluded == NO_ID ? NO_ID : group->first_excluded + nth,
        .first_result = group->first_result + nth * group->k,
        .max_key = (bits)group->max_key,
    };
}

/* The k-th best so far, once a kernel has stored its results. */
INLINE neighbour stored_bound(search in, query_params params)
{
    return result_at(in, params.first_result + params.k - 1);
}

/* A query's coordinates: in registers, if they fit. */
typedef struct {
#if SMALL_ROWS
    real at[DIMENSIONS];
#else
    global const real *at;
#endif
} query_row;

INLINE void load_query(query_row *query, search in, uint row)
{
#if SMALL_ROWS
    UNROLL
    for (uint j = 0; j < DIMENSIONS; j++)
        query->at[j] = in.queries[(size_t)row * DIMENSIONS + j];
#else
    query->at = in.queries + (size_t)row * DIMENSIONS;
#endif
}

/* A query along the axes of the boxes. */
#if ROTATED
typedef struct {
    real at[AXES];
    real margin; /* its key to a box starts this far below zero */
    uint row;
    bool uses_plain_boxes;
} projected_query;

#define EACH_AXIS UNROLL

INLINE void load_projected(projected_query *projected, search in, uint row)
{
    global const real *stored = in.projections + (size_t)row * (AXES + 1);
    UNROLL
    for (uint axis = 0; axis < AXES; axis++)
        projected->at[axis] = stored[axis];
    projected->margin = stored[AXES];
    projected->row = row;
    projected->uses_plain_boxes = HIGH_WORD(projected->margin) > in.far_margin;
}
#else
typedef query_row projected_query;

#define EACH_AXIS EACH_DIMENSION
#define load_projected load_query
#endif

/* Rotated boxes barely prune for a query that is far from the points, or beside many duplicates. So
 * one that is far, or has read this many tiles, also uses the plain boxes above the leaves. */
#define PLAIN_BOXES_AFTER 512

INLINE void note_tiles_read(projected_query *projected, uint tiles)
{
#if ROTATED
    projected->uses_plain_boxes |= tiles > PLAIN_BOXES_AFTER;
#endif
}

/* ---- Nodes ---- */

typedef struct {
    uint node;
    uint depth;
} cursor;

/* A box's sides, as a query sees them. */
enum side {
    NEAR,
    FAR
};

#define ROOT ((cursor){0, 0})
#define ALL_BOXES 0xffffffffU

INLINE bool is_leaf(search in, cursor at)
{
    return at.node >= in.first_leaf;
}

INLINE bool is_above_leaves(search in, cursor at)
{
    return at.depth == in.levels - 2;
}

INLINE cursor descend(cursor at, uint packed)
{
    return (cursor){at.node * TILE + 1 + (packed & LANE_MASK), at.depth + 1};
}

INLINE cursor ascend(cursor at)
{
    return (cursor){(at.node - 1) / TILE, at.depth - 1};
}

/* The first of the nodes just above the leaves that are under this one, or else itself. */
INLINE cursor first_parent(search in, cursor at)
{
    while (!is_above_leaves(in, at))
        at = descend(at, 0);
    return at;
}

/* The number of the tile in a leaf's box. */
INLINE uint tile_of(search in, cursor at, uint packed)
{
    return (at.node - in.first_leaf) * TILE + (packed & LANE_MASK);
}

/* The number of the leaf in a box of the node above it. */
INLINE uint leaf_of(search in, cursor at, uint packed)
{
    return descend(at, packed).node - in.first_leaf;
}

/* A set of a tile's points, of a node's boxes or of a subgroup's lanes has a bit for each. */
INLINE uint members_below(uint set, uint member)
{
    return popcount(set & ((1U << member) - 1));
}

#endif
