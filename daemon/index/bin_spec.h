/* Writing a chart for an index's type. kernels/layout.h says what one is. */
#ifndef DAEMON_INDEX_BIN_SPEC_H
#define DAEMON_INDEX_BIN_SPEC_H

#include "daemon/index/space.h"
#include "kernels/layout.h"

static inline size_t chart_size(const struct chart *chart)
{
    return sizeof *chart + chart->gauges * sizeof(struct gauge) +
           chart->fences * sizeof(struct fence);
}

static inline const struct gauge *chart_gauges(const struct chart *chart)
{
    return (const struct gauge *)(chart + 1);
}

/* Its chart starts empty. Both that and `edges` have room for all that will be added. */
struct sketch {
    const struct space *space;
    struct chart *chart;
    uint64_t *edges;
    uint32_t results; /* so far: one for each of those edges */
};

/* Every gauge comes before the first fence. It has one edge more than bins: float64 that ascend,
 * and need not be aligned. These two round what they are given to the space's given type. */
void sketch_add_gauge(struct sketch *sketch, uint32_t column, const void *edges, uint32_t bins);
void sketch_add_fence(struct sketch *sketch, uint32_t column, double low, double high);

#endif
