/* The rule that makes one tree of a set of points, whoever builds it. Valid as C and as OpenCL C.
 *
 * A segment is an aligned run of positions, a power of two long unless the points end first. Its
 * points are always in the order of their ids. If it has more than half its size, it is split: the
 * half that come first by (coordinate, id) go left, along the axis where a sample varies most. That
 * goes on down to the tiles. */
#ifndef KERNELS_BUILD_SPLIT_H
#define KERNELS_BUILD_SPLIT_H

#include "base/scalar.h"
#include "kernels/layout.h"

/* ---- The axis ---- */

#define AXIS_BITS 12U /* for MAX_DIMENSIONS */

/* So many points stand for a segment, as a power of two. More make no search faster, and it takes
 * more to choose well among many axes. */
static inline uint32_t sample_bits(uint32_t count, uint32_t axes)
{
    return axes > MAX_AXES ? 6 + (count > 2 * TILE) : 5 + (count > LEAF);
}

/* The position of a segment's nth sample: one at random from each equal range, so that no period in
 * the points can mislead. */
static inline uint32_t sample_position(uint32_t first, uint32_t count, uint32_t size_bits,
                                       uint32_t nth)
{
    uint32_t random = (first + nth + 1) * 0x9e3779b1U;
    random = (random ^ random >> 15) * 0x85ebca6bU;
    uint64_t place = (uint64_t)nth * count + ((uint64_t)random * count >> 32);
    return first + (uint32_t)(place >> size_bits);
}

/* A word that is least for the axis to split, and has that axis in its low bits. The sums are of
 * the samples' gaps from the segment's first point, so that a large offset does not cancel. */
static inline uint32_t axis_rank(uint32_t axis, uint32_t samples, double sum, double squares)
{
    const union {
        double spread;
        uint64_t word;
    } as = {GREATER(squares * samples - sum * sum, 0)};
    return ~(uint32_t)(as.word >> 31) >> AXIS_BITS << AXIS_BITS | axis;
}

static inline uint32_t axis_of(uint32_t rank)
{
    return rank % (1U << AXIS_BITS);
}

/* ---- Rotation ---- */

/* A basis has a row for each dimension: see daemon/index/kdtree/pca.h. */
#define BASIS_ROW (1 + MAX_AXES)

/* Projects a point on the axes, and returns its key to the centre. */
static inline double pca_project(GLOBAL const void *basis, enum scalar type, uint32_t dimensions,
                                 GLOBAL const void *point, double projected[MAX_AXES])
{
    double key = 0, sums[MAX_AXES] = {0};
    for (size_t j = 0; j < dimensions; j++) {
        double gap = scalar_get(type, point, j) - scalar_get(type, basis, j * BASIS_ROW);
        key += gap * gap;
        for (size_t a = 0; a < MAX_AXES; a++)
            sums[a] += gap * scalar_get(type, basis, j * BASIS_ROW + 1 + a);
    }
    for (size_t a = 0; a < MAX_AXES; a++)
        projected[a] = sums[a];
    return key;
}

#endif
