/* Widening a float32 changes neither its value nor its order, and a sum or difference of two that
 * is taken in float64 still rounds correctly. So one code serves both types. */
#include "base/brute_force.h"

#include <math.h>

/* ---- Keys ---- */

/* Wraps a value to within half a period of 0, without rounding. */
static double wrap(double value, double period)
{
    return 2 * fabs(value) <= period ? value : remainder(value, period);
}

/* The distance along one axis, by the shorter way round. */
static double gap_between(enum scalar type, double period, double from, double to)
{
    if (isinf(period))
        return fabs(scalar_round(type, to - from));
    from = wrap(from, period);
    to = wrap(to, period);
    double half = scalar_round(type, period / 2);
    double around =
        scalar_round(type, half - fabs(to)) + scalar_round(type, period - half - fabs(from));
    return scalar_round(type, fmin(fabs(to - from), around));
}

static double multiply_add(enum scalar type, double a, double b, double sum)
{
    return type == SCALAR_F32 ? fmaf((float)a, (float)b, (float)sum) : fma(a, b, sum);
}

static double add_gap(const struct brute_metric *metric, double key, double gap)
{
    if (metric->norm == BRUTE_SUM)
        return scalar_round(metric->type, key + gap);
    if (metric->norm == BRUTE_LARGEST)
        return fmax(key, gap);
    return multiply_add(metric->type, gap, gap, key);
}

static double inner_product(const struct brute_metric *metric, const void *query, const void *point)
{
    enum scalar type = metric->type;
    double sum = 0;
    for (size_t j = 0; j < metric->dimensions; j++)
        sum = multiply_add(type, scalar_get(type, point, j), scalar_get(type, query, j), sum);
    return sum;
}

double brute_key(const struct brute_metric *metric, const void *query, const void *point,
                 double bound)
{
    if (metric->norm == BRUTE_DOT)
        return 0 - inner_product(metric, query, point); /* which is never -0 */
    enum scalar type = metric->type;
    double key = 0;
    for (size_t j = 0; j < metric->dimensions && key < bound; j++) {
        double period = metric->periods != NULL ? metric->periods[j] : INFINITY;
        double from = scalar_get(type, query, j), to = scalar_get(type, point, j);
        key = add_gap(metric, key, gap_between(type, period, from, to));
    }
    return key;
}

size_t brute_bin(enum scalar type, const double *edges, size_t count, double value)
{
    /* Most pairs are beyond the last edge. */
    if (count == 0 || !(value < scalar_round(type, edges[count - 1])))
        return count;
    size_t low = 0;
    for (size_t high = count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (value >= scalar_round(type, edges[middle]))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* ---- Selection ---- */

static bool is_before(struct brute_hit a, struct brute_hit b)
{
    return a.key < b.key || (a.key == b.key && a.id < b.id);
}

static struct brute_hit get(const struct brute_top *top, size_t at)
{
    return (struct brute_hit){scalar_get(top->type, top->keys, at), top->ids[at],
                              top->labels != NULL ? top->labels[at] : 0};
}

static void set(struct brute_top *top, size_t at, struct brute_hit hit)
{
    scalar_set(top->type, top->keys, at, hit.key);
    top->ids[at] = hit.id;
    if (top->labels != NULL)
        top->labels[at] = hit.label;
}

static void push(struct brute_top *top, struct brute_hit hit)
{
    size_t at = top->count++;
    for (; at > 0 && is_before(get(top, (at - 1) / 2), hit); at = (at - 1) / 2)
        set(top, at, get(top, (at - 1) / 2));
    set(top, at, hit);
}

/* Replaces the largest hit in the heap of the first `count`. */
static void replace_root(struct brute_top *top, size_t count, struct brute_hit hit)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(get(top, child), get(top, child + 1));
        if (!is_before(hit, get(top, child)))
            break;
        set(top, at, get(top, child));
    }
    set(top, at, hit);
}

void brute_top_offer(struct brute_top *top, struct brute_hit hit)
{
    if (top->count < top->k)
        push(top, hit);
    else if (is_before(hit, get(top, 0)))
        replace_root(top, top->count, hit);
}

double brute_top_bound(const struct brute_top *top)
{
    return top->count < top->k ? INFINITY : get(top, 0).key;
}

void brute_top_sort(struct brute_top *top)
{
    for (uint32_t left = top->count; left-- > 1;) {
        struct brute_hit last = get(top, 0);
        replace_root(top, left, get(top, left));
        set(top, left, last);
    }
}
