/* Encodes a histogram query for a device, in an index's type. kernels/layout.h gives the layout. */
#ifndef DAEMON_INDEX_HISTOGRAM_H
#define DAEMON_INDEX_HISTOGRAM_H

#include "daemon/index/space.h"
#include "kernels/layout.h"

static inline size_t histogram_query_size(const struct histogram_query *query)
{
    return sizeof *query + query->bin_specs * sizeof(struct bin_spec) +
           query->filters * sizeof(struct range_filter);
}

static inline const struct bin_spec *histogram_bin_specs(const struct histogram_query *query)
{
    return (const struct bin_spec *)(query + 1);
}

/* `query` starts empty. Both it and `edges` have room for all that will be added. */
struct histogram_writer {
    const struct space *space;
    struct histogram_query *query;
    uint64_t *edges;
    uint32_t results; /* so far: one for each of `edges` */
};

/* All bins are added before the first filter. There is one edge more than bins: float64 values that
 * ascend, and need not be aligned. Edges and bounds are rounded to the space's given type. */
void histogram_add_bins(struct histogram_writer *writer, uint32_t column, const void *edges,
                        uint32_t bins);
void histogram_add_filter(struct histogram_writer *writer, uint32_t column, double low,
                          double high);

#endif
