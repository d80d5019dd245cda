/* Writes the points in each query's range to its results, in any order, while there is room.
 * `filled` counts them all, from zero.
 *
 * Defines: those of traversal.h. */
#include "kernels/range/traversal.h"

struct visitor {
    global uint *filled;
    uint first_result, results;
};

INLINE bool visit_begin(visitor *v, subgroup sg, traversal *t, global const struct key_range *range)
{
    v->first_result = range->first_result;
    v->results = range->results;
    return true;
}

INLINE uint visit_boxes(visitor *v, subgroup sg, search in, const traversal *t, keys near,
                        uint open)
{
    return open;
}

INLINE void visit_tile(visitor *v, subgroup sg, search in, const traversal *t, uint tile,
                       keys found)
{
    uint inside = points_in_range(sg, in, t, tile, found), first = 0;
    if (sg.lane == 0 && inside != 0)
        first = atomic_add(&v->filled[t->row], popcount(inside));
    first = from_leader(sg, first);
    if (first + popcount(inside) > v->results)
        return;
    EACH_OF (lane, sg, inside)
        set_result(in, v->first_result + first + members_below(inside, lane),
                   neighbour_of(AT(found, lane), in.ids[tile * TILE + lane]));
}

INLINE void visit_end(visitor *v, subgroup sg, const traversal *t)
{
}

GROUP_KERNEL range_list(RANGE_ARGUMENTS, global uint *restrict filled)
{
    SUBGROUP_BEGIN(sg);
    visitor v = {filled};
    traverse(&v, sg, SEARCH, RANGE_LAUNCH);
}
