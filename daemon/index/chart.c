#include "daemon/index/chart.h"

#include <math.h>
#include <string.h>

/* The share of a bin by which an edge may be out of place, for a guess to be worth making. */
#define UNEVENNESS (1.0 / 32)

static uint64_t bits_of(enum scalar type, double value)
{
    uint64_t bits = 0;
    const float narrow = (float)value;
    memcpy(&bits, type == SCALAR_F32 ? (const void *)&narrow : &value, scalar_size(type));
    return bits;
}

static uint64_t ordinal_of(enum scalar type, double value)
{
    const uint64_t bits = bits_of(type, value), sign = bits_of(type, -0.0);
    return ORDINAL(bits, sign);
}

static double edge_at(const void *edges, size_t at)
{
    double edge;
    memcpy(&edge, (const char *)edges + at * sizeof edge, sizeof edge);
    return edge;
}

/* The width of the bins between two edges, or 0 unless they are nearly even. */
static double even_step(const void *edges, uint32_t first, uint32_t last)
{
    double start = edge_at(edges, first);
    double step = last > first ? (edge_at(edges, last) - start) / (last - first) : 0;
    for (uint32_t i = first + 1; i < last; i++) {
        if (fabs(edge_at(edges, i) - (start + (i - first) * step)) > step * UNEVENNESS)
            return 0;
    }
    return step;
}

void sketch_add_gauge(struct sketch *sketch, uint32_t column, const void *edges, uint32_t bins)
{
    /* An infinite end must not spoil the guess for the bins between the others. */
    uint32_t first = isinf(edge_at(edges, 0)) ? 1 : 0;
    uint32_t last = isinf(edge_at(edges, bins)) ? bins - 1 : bins;
    double step = even_step(edges, first, last);
    struct gauge *gauges = (struct gauge *)(sketch->chart + 1);
    gauges[sketch->chart->gauges++] = (struct gauge){
        .origin = bits_of(sketch->type, edge_at(edges, first) - first * step),
        .scale = bits_of(sketch->type, step > 0 ? 1 / step : 0),
        .column = column,
        .results = bins + SPARE_RESULTS,
    };
    sketch->edges[sketch->results++] = 0;
    for (size_t i = 0; i <= bins; i++)
        sketch->edges[sketch->results++] = ordinal_of(sketch->type, edge_at(edges, i));
    sketch->edges[sketch->results++] = ordinal_of(sketch->type, INFINITY);
}

void sketch_add_fence(struct sketch *sketch, uint32_t column, double low, double high)
{
    struct fence *fence = (struct fence *)((char *)sketch->chart + chart_size(sketch->chart));
    *fence = (struct fence){.low = ordinal_of(sketch->type, low),
                            .high = ordinal_of(sketch->type, high),
                            .column = column};
    sketch->chart->fences++;
}
