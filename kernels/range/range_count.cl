/* Counts the points in each query's range. It adds to the counts, and a query's own point is
 * counted like any other.
 *
 * Defines: those of traversal.h. */
#define RANGES_ARE_BALLS
#include "kernels/range/traversal.h"

struct visitor {
    global uint *counts;
    uint point_count;
    uint result, found;
};

INLINE bool visit_begin(visitor *v, subgroup sg, traversal *t, global const struct key_range *range)
{
    v->result = range->first_result;
    v->found = 0;
    return true;
}

/* A box whose far key is in the range is counted whole. Only the tree's last box can be short. */
INLINE uint visit_boxes(visitor *v, subgroup sg, search in, const traversal *t, keys near,
                        uint open)
{
    uint inside = open & keys_below(sg, far_keys(sg, in, t->at, &t->projected), t->last.key + 1);
    if (inside != 0 && takes_whole_boxes(t))
        v->found += ((popcount(inside) - 1) * TILE << t->shift) +
                    points_in_box(t, v->point_count, TILE - 1 - clz(inside));
    return open ^ inside;
}

INLINE void visit_tile(visitor *v, subgroup sg, search in, const traversal *t, uint tile,
                       keys found)
{
    v->found += popcount(keys_below(sg, found, t->last.key + 1));
}

INLINE void visit_end(visitor *v, subgroup sg, const traversal *t)
{
    if (sg.lane == 0 && v->found != 0)
        atomic_add(&v->counts[v->result], v->found);
}

GROUP_KERNEL range_count(RANGE_ARGUMENTS)
{
    SUBGROUP_BEGIN(sg);
    visitor v = {(global uint *)(output + 1), point_count};
    traverse(&v, sg, SEARCH, RANGE_LAUNCH);
}
