/* Principal component analysis: the axes along which boxes fit correlated columns far more tightly.
 *
 * A basis is an array in the table's type: a row for each dimension, with the centre's coordinate
 * and then that component of each of MAX_AXES axes. No vector is longer along the axes than it is
 * itself; docs/exactness.md says why that matters. */
#ifndef DAEMON_INDEX_KDTREE_PCA_H
#define DAEMON_INDEX_KDTREE_PCA_H

#include "daemon/index/points.h"
#include "kernels/build/split.h"

#define AXIS_LENGTH (1 - 0x1p-9) /* which pays for every relative error of a rotated key */

static inline uint32_t pca_axes(uint32_t dimensions)
{
    return dimensions < MAX_AXES ? dimensions : MAX_AXES;
}

/* The same points always give the same basis. Axes along which they do not vary may be zero.
 * Returns false if memory is short. */
bool pca_fit(const struct points *points, void *basis);

/* Whether a basis from a file has its centre in range, and lengthens no vector. */
bool pca_is_valid(const void *basis, enum scalar type, uint32_t dimensions);

/* Returns every point's projection, [point][axis] in the table's type, for the caller to free; or
 * NULL if memory is short. */
void *pca_project_all(const void *basis, const struct points *points, unsigned threads);

#endif
