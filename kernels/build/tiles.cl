/* The steps of a build with a work-item for each element: projections before the splits, and tiles
 * and boxes after them. `sources` has the row for each position. */
#include "kernels/build/build.h"

#define TYPE (F64 ? SCALAR_F64 : SCALAR_F32)

/* Makes the rows to split from the `points`: their projections, or the same laid out as tiles,
 * which may be done in place. */
GROUP_KERNEL make_rows(BUILD_ARGUMENTS, global const real *restrict basis,
                       global const real *points, global real *made)
{
    size_t point = ITEM_NUMBER;
    bool is_point = point < point_count;
#if ROTATED
    double row[MAX_AXES];
    pca_project(basis, TYPE, DIMENSIONS, points + (is_point ? point : 0) * DIMENSIONS, row);
#else
    real row[AXES];
    for (uint j = 0; j < AXES; j++)
        row[j] = is_point ? points[point * AXES + j] : 0;
    barrier(CLK_GLOBAL_MEM_FENCE);
#endif
    for (uint j = 0; is_point && j < AXES; j++)
        made[value_at((uint)point, AXES, j)] = (real)row[j];
}

/* `row_ids` has each point's id, or is null if that is its number. The first id of a tile is its
 * least. */
GROUP_KERNEL write_tiles(BUILD_ARGUMENTS, global const uint *restrict sources,
                         global const real *restrict points, global const uint *restrict row_ids,
                         global real *restrict tiles, global uint *restrict ids,
                         global uint *restrict box_ids, uint first_leaf)
{
    size_t position = ITEM_NUMBER, tile = position / TILE, lane = position % TILE;
    if (tile * TILE >= point_count)
        return;
    bool is_point = position < point_count;
    uint source = is_point ? sources[position] : 0;
    EACH_DIMENSION
    for (uint j = 0; j < DIMENSIONS; j++)
        tiles[(tile * DIMENSIONS + j) * TILE + lane] =
            is_point ? points[value_at(source, DIMENSIONS, j)] : INFINITY;

    uint id = point_at(row_ids, MOVES_ROWS ? point_at(order, source) : source);
    ids[position] = is_point ? id : NO_ID;
    if (lane == 0)
        box_ids[(size_t)first_leaf * TILE + tile] = id;
}

/* Writes the positions of `id_count` ids from `first_id`. */
GROUP_KERNEL write_positions(BUILD_ARGUMENTS, global const uint4 *restrict ids,
                             global uint *restrict positions, uint first_id, uint id_count)
{
    size_t first = 4 * ITEM_NUMBER;
    if (first >= point_count)
        return;
    uint4 four = ids[ITEM_NUMBER];
    const uint each[] = {four.x, four.y, four.z, four.w};
    UNROLL
    for (uint i = 0; i < 4; i++) {
        if (each[i] - first_id < id_count)
            positions[each[i]] = (uint)first + i;
    }
}

/* As boxes_set(). A box around nothing is padding. */
INLINE void set_side(global real *boxes, uint axes, size_t box, uint axis, real low, real high)
{
    global real *side = boxes + (box / TILE * axes + axis) * 2 * TILE + box % TILE;
    side[0] = low + 0;
    side[TILE] = GREATER(high, low) + 0;
}

/* Makes `box_count` boxes from `first_box`, each around the `points` of a segment. */
GROUP_KERNEL bound_points(BUILD_ARGUMENTS, global const uint *restrict sources,
                          global const real *restrict points, uint axes,
                          global real *restrict boxes, uint first_box, uint box_count)
{
    size_t box = ITEM_NUMBER / axes, first = box << size_bits;
    uint axis = ITEM_NUMBER % axes;
    if (box >= box_count)
        return;
    real low = INFINITY, high = -INFINITY;
    uint count = first < point_count ? segment_count(point_count, (uint)first, size_bits) : 0;
#pragma unroll 16
    for (uint i = 0; i < count; i++) {
        real value = points[value_at(sources[first + i], axes, axis)];
        low = LESSER(low, value);
        high = GREATER(high, value);
    }
    set_side(boxes, axes, first_box + box, axis, low, high);
}

/* Makes `box_count` boxes from `first_box`, each around the node under it, if the tree's
 * `node_count` include that. */
GROUP_KERNEL bound_nodes(BUILD_ARGUMENTS, uint axes, global real *boxes, global uint *box_ids,
                         uint first_box, uint box_count, uint node_count)
{
    size_t box = first_box + ITEM_NUMBER / axes, node = box + 1;
    uint axis = ITEM_NUMBER % axes, least = NO_ID;
    if (box - first_box >= box_count)
        return;
    real low = INFINITY, high = -INFINITY;
    global const real *inner = boxes + (node * axes + axis) * 2 * TILE;
    for (uint lane = 0; node < node_count && lane < TILE; lane++) {
        uint id = box_ids[node * TILE + lane];
        least = min(least, id);
        low = LESSER(low, inner[lane]);
        high = id != NO_ID ? GREATER(high, inner[TILE + lane]) : high;
    }
    set_side(boxes, axes, box, axis, low, high);
    if (axis == 0)
        box_ids[box] = least;
}
