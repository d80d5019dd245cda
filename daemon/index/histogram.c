#include "daemon/index/histogram.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

/* Well below half a bin, so that no value is within the error bound of two edges. */
#define MAX_ERROR_BOUND 0.4

static uint64_t ordinal_of(enum scalar type, double value)
{
    const uint64_t bits = scalar_bits(type, value), sign = scalar_bits(type, -0.0);
    return ORDINAL(bits, sign);
}

static double edge_at(const void *edges, size_t at)
{
    double edge;
    memcpy(&edge, (const char *)edges + at * sizeof edge, sizeof edge);
    return edge;
}

/* How far from its own number a device may compute the position of any of these edges. */
static double error_bound_of(enum scalar type, const void *edges, uint32_t first, uint32_t last,
                             double origin, double scale)
{
    const double epsilon = type == SCALAR_F32 ? FLT_EPSILON : DBL_EPSILON;
    const double least = type == SCALAR_F32 ? FLT_MIN : DBL_MIN;
    if (!(scale >= least && isfinite(scale)))
        return INFINITY;
    double worst = 0;
    for (uint32_t i = first; i <= last; i++) {
        double offset = scalar_round(type, edge_at(edges, i)) - origin;
        if (!(fabs(offset) <= scalar_largest(type)))
            return INFINITY;
        worst = MAX(worst, fabs(offset * scale - i));
    }
    /* The device rounds twice, as this did. It may also flush an edge, the origin or an offset to
     * zero. */
    return worst + 2 * epsilon * (last + 2) + 4 * least * scale;
}

/* Finds the origin and scale that map evenly spaced edges to their numbers; zeros if none do. */
static struct bin_spec calibrate(enum scalar type, const void *edges, uint32_t bins)
{
    /* An infinite end must not spoil the positions of the others. */
    uint32_t first = isinf(edge_at(edges, 0)) ? 1 : 0;
    uint32_t last = isinf(edge_at(edges, bins)) ? bins - 1 : bins;
    if (last <= first)
        return (struct bin_spec){0};
    double step = (edge_at(edges, last) - edge_at(edges, first)) / (last - first);
    double origin = scalar_round(type, edge_at(edges, first) - first * step);
    double scale = scalar_round(type, 1 / step);
    double error_bound = error_bound_of(type, edges, first, last, origin, scale);
    return error_bound <= MAX_ERROR_BOUND
               ? (struct bin_spec){.origin = scalar_bits(type, origin),
                                   .scale = scalar_bits(type, scale),
                                   .error_bound = scalar_bits(type, error_bound)}
               : (struct bin_spec){0};
}

/* The least f64 that rounds to at least the edge, in f32. A wrapped value, which a widened index
 * does not round, thus falls on the side that it would in f32. None reaches the period. */
static double widened_edge(float edge, double period)
{
    if (isinf(edge) || edge == period)
        return edge;
    double halfway = ((double)nextafterf(edge, -INFINITY) + edge) / 2;
    return (float)halfway == edge ? halfway : nextafter(halfway, INFINITY);
}

static double stored_edge(const struct space *space, uint32_t column, double edge)
{
    return space->is_widened ? widened_edge((float)edge, space_period(space, column)) : edge;
}

/* To take in the highest value, clients end the bins at the next number of the index's type. That
 * step must outlast rounding. */
static double last_edge(const struct space *space, double edge)
{
    float rounded = (float)edge;
    bool is_step = space->is_widened && edge == nextafter((double)rounded, INFINITY);
    return is_step ? nextafterf(rounded, INFINITY) : edge;
}

void histogram_add_bins(struct histogram_writer *writer, uint32_t column, const void *edges,
                        uint32_t bins)
{
    const struct space *space = writer->space;
    /* These hold each edge as a float64, until the bins are calibrated. */
    uint64_t *stored = writer->edges + writer->results;
    for (size_t i = 0; i <= bins; i++) {
        double edge = i < bins ? edge_at(edges, i) : last_edge(space, edge_at(edges, i));
        stored[i] = scalar_bits(SCALAR_F64, stored_edge(space, column, edge));
    }
    struct bin_spec *bin_spec = (struct bin_spec *)(writer->query + 1) + writer->query->bin_specs++;
    *bin_spec = calibrate(space->type, stored, bins);
    bin_spec->column = column;
    bin_spec->results = bins + SPARE_RESULTS;
    for (size_t i = 0; i <= bins; i++)
        writer->edges[writer->results++] = ordinal_of(space->type, edge_at(stored, i));
    writer->edges[writer->results++] = ordinal_of(space->type, INFINITY);
}

void histogram_add_filter(struct histogram_writer *writer, uint32_t column, double low, double high)
{
    const struct space *space = writer->space;
    struct range_filter *filter =
        (struct range_filter *)((char *)writer->query + histogram_query_size(writer->query));
    *filter =
        (struct range_filter){.low = ordinal_of(space->type, stored_edge(space, column, low)),
                              .high = ordinal_of(space->type, stored_edge(space, column, high)),
                              .column = column};
    writer->query->filters++;
}
