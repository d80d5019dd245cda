/* The search for points whose squared gaps underflow.
 *
 * Two values can be that close only if they are equal, or both small. So nearly every table is
 * cleared by one pass that meets no small value. In the rest, the search groups the rows that agree
 * in their other values, sorts each group along one column, and compares the pairs that are close
 * in that. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/pool.h"
#include "base/resources.h"
#include "daemon/index/points.h"
#include "daemon/index/quickselect.h"

/* The first pass gives each core at least this many. */
#define BLOCK_VALUES ((size_t)1 << 20)

/* The size of the filter by hashes, which lets about one row in this many through by chance. */
#define BUCKETS_PER_ROW 8

/* The most pairs to compare, so that the time stays linear. Small tables are searched in full. */
#define PAIRS_PER_ROW 32
#define SPARE_PAIRS (1 << 20)

struct underflow_limits {
    double gap;    /* a smaller one has a square that is subnormal, or nearly */
    double small;  /* from here up, neighbouring values are at least that gap apart */
    double extent; /* the least that the largest coordinate may be */
};

/* Underflow can move an f32 distance by 2^-75, which is more than coordinates under 2^-51 round by.
 * In f64 the outcome is a refusal, so only what is all within one gap of 0 counts. */
static const struct underflow_limits limits_of[] = {
    [SCALAR_F32] = {0x1p-62, 0x1p-38, 0x1p-51},
    [SCALAR_F64] = {0x1p-510, 0x1p-457, 0x1p-510},
};

struct underflow_search {
    const struct points *points;
    struct underflow_limits limits;
    const atomic_bool *cancel;
    struct underflow *result;
    uint64_t pairs_left;
};

static bool is_over(const struct underflow_search *search)
{
    return search->result->found || is_cancelled(search->cancel);
}

static bool is_small(const struct underflow_search *search, double value)
{
    return value != 0 && fabs(value) < search->limits.small;
}

/* ---- Pairs ---- */

/* The largest gap along any axis, or else the first that reaches the limit. */
static double largest_gap(const struct underflow_search *search, size_t first, size_t second)
{
    const struct points *points = search->points;
    double largest = 0;
    for (size_t j = 0; j < points->space.dimensions && largest < search->limits.gap; j++) {
        double a = points_get(points, first, j), b = points_get(points, second, j);
        double period = space_period(&points->space, j);
        double way_round = (period - 2 * fabs(a) + (period - 2 * fabs(b))) / 2;
        largest = MAX(largest, MIN(fabs(a - b), way_round));
    }
    return largest;
}

/* Compares each of the sorted entries with those that follow it closely. */
static void sweep(struct underflow_search *search, const struct select_item *entries, size_t count)
{
    for (const struct select_item *a = entries, *end = a + count; a < end && !is_over(search);
         a++) {
        for (const struct select_item *b = a + 1;
             b < end && b->value - a->value < search->limits.gap; b++) {
            if (search->pairs_left-- == 0) {
                search->result->found = true;
                snprintf(search->result->cause, sizeof search->result->cause,
                         "too many rows are within %.2g of each other in one column to compare "
                         "them all",
                         search->limits.gap);
                return;
            }
            double gap = largest_gap(search, a->point, b->point);
            if (gap == 0)
                break; /* a duplicate, which meets the rest in its own turn */
            if (gap >= search->limits.gap)
                continue;
            search->result->found = true;
            snprintf(search->result->cause, sizeof search->result->cause,
                     "rows %u and %u differ by at most %g",
                     points_id(search->points, MIN(a->point, b->point)),
                     points_id(search->points, MAX(a->point, b->point)), gap);
            return;
        }
    }
}

/* ---- Groups ---- */

/* Gives the entries their values in a column, and returns how far those spread. Where the period is
 * small too, the values are magnitudes, which are close for points at opposite ends. */
static double read_column(const struct underflow_search *search, struct select_item *entries,
                          size_t count, size_t column)
{
    bool folds = space_period(&search->points->space, column) < 2 * search->limits.small;
    double low = INFINITY, high = -INFINITY;
    for (struct select_item *entry = entries; entry < entries + count; entry++) {
        double value = points_get(search->points, entry->point, column);
        entry->value = folds ? fabs(value) : value;
        low = MIN(low, entry->value);
        high = MAX(high, entry->value);
    }
    return high - low;
}

static int compare_values(const void *first, const void *second)
{
    const struct select_item *a = first, *b = second;
    return (a->value > b->value) - (a->value < b->value);
}

static void sweep_widest(struct underflow_search *search, struct select_item *entries, size_t count)
{
    size_t widest = 0;
    double greatest = 0;
    for (size_t column = 0; column < search->points->space.dimensions; column++) {
        double spread = read_column(search, entries, count, column);
        widest = spread > greatest ? column : widest;
        greatest = MAX(greatest, spread);
    }
    read_column(search, entries, count, widest);
    qsort(entries, count, sizeof *entries, compare_values);
    sweep(search, entries, count);
}

/* Searches each group of entries that have one hash, which is their value. */
static void search_groups(struct underflow_search *search, struct select_item *entries,
                          size_t count)
{
    qsort(entries, count, sizeof *entries, compare_values);
    for (size_t first = 0, end = 1; first < count && !is_over(search); end++) {
        if (end < count && entries[end].value == entries[first].value)
            continue;
        if (end - first > 1)
            sweep_widest(search, entries + first, end - first);
        first = end;
    }
}

/* ---- Candidates ---- */

/* These loops have no exits, so that they vectorise. */
bool underflow_is_possible(const struct space *space, const void *coordinates, size_t count)
{
    if (space->metric != METRIC_EUCLIDEAN)
        return false;
    int found = 0;
    if (space->type == SCALAR_F32) {
        const float *values = coordinates, small = (float)limits_of[SCALAR_F32].small;
        for (size_t i = 0; i < count; i++)
            found |= (values[i] != 0) & (fabsf(values[i]) < small);
    } else {
        const double *values = coordinates, small = limits_of[SCALAR_F64].small;
        for (size_t i = 0; i < count; i++)
            found |= (values[i] != 0) & (fabs(values[i]) < small);
    }
    return found;
}

/* Marks the columns that have a small value, and returns the largest magnitude in any. */
static double mark_small_columns(const struct underflow_search *search, bool *marks)
{
    double largest = 0;
    for (size_t point = 0; point < search->points->count; point++) {
        for (size_t j = 0; j < search->points->space.dimensions; j++) {
            double value = points_get(search->points, point, j);
            marks[j] |= is_small(search, value);
            largest = MAX(largest, fabs(value));
        }
    }
    return largest;
}

static bool is_candidate(const struct underflow_search *search, const bool *marks, size_t point)
{
    for (size_t j = 0; j < search->points->space.dimensions; j++) {
        if (marks[j] && fabs(points_get(search->points, point, j)) < search->limits.small)
            return true;
    }
    return false;
}

/* A hash that is equal for points that differ only in small values. Its 53 bits fit a double. */
static double hash_point(const struct underflow_search *search, size_t point)
{
    double values[MAX_DIMENSIONS];
    size_t dimensions = search->points->space.dimensions;
    for (size_t j = 0; j < dimensions; j++) {
        double value = points_get(search->points, point, j);
        values[j] = fabs(value) < search->limits.small ? 0 : value;
    }
    return (double)(XXH3_64bits(values, dimensions * sizeof *values) >> 11);
}

/* Keeps the entries that may share their hash with another, which spares sorting the rest. Returns
 * false if memory is short. */
static bool drop_unique(struct select_item *entries, size_t *count)
{
    size_t size = BUCKETS_PER_ROW * *count + 1, kept = 0;
    uint8_t *buckets = calloc(size, 1);
    if (buckets == NULL)
        return false;
    for (size_t i = 0; i < *count; i++) {
        uint8_t *bucket = &buckets[(uint64_t)entries[i].value % size];
        *bucket += *bucket < 2;
    }
    for (size_t i = 0; i < *count; i++) {
        entries[kept] = entries[i];
        kept += buckets[(uint64_t)entries[i].value % size] == 2;
    }
    free(buckets);
    *count = kept;
    return true;
}

/* Returns false if memory is short. */
static bool search_pairs(struct underflow_search *search, const bool *marks)
{
    struct select_item *entries = malloc(search->points->count * sizeof *entries);
    if (entries == NULL)
        return false;
    size_t count = 0;
    for (uint32_t point = 0; point < search->points->count; point++) {
        if (is_candidate(search, marks, point))
            entries[count++] = (struct select_item){hash_point(search, point), point};
    }
    bool ok = drop_unique(entries, &count);
    if (ok)
        search_groups(search, entries, count);
    free(entries);
    return ok;
}

/* Fails at a block of points that has a small coordinate. */
static bool block_is_clear(const void *context, size_t block, void *scratch, struct error *error)
{
    (void)scratch;
    const struct points *points = context;
    size_t values = (size_t)points->count * points->space.dimensions, first = block * BLOCK_VALUES;
    const char *start = (const char *)points->values + first * scalar_size(points->space.type);
    return !underflow_is_possible(&points->space, start, MIN(values - first, BLOCK_VALUES)) ||
           FAIL(error, ERROR_INVALID, "a coordinate is small");
}

static bool is_clear(const struct points *points)
{
    size_t blocks = howmany((size_t)points->count * points->space.dimensions, BLOCK_VALUES);
    const struct parallel_loop loop = {block_is_clear, points, blocks, 1, NULL};
    return blocks == 0 || parallel_for(&loop, cores_available(), &(struct error){0});
}

bool underflow_find(struct underflow *underflow, const struct points *points,
                    const atomic_bool *cancel, struct error *error)
{
    *underflow = (struct underflow){0};
    const struct space *space = &points->space;
    if (space->metric != METRIC_EUCLIDEAN || is_clear(points))
        return true;

    struct underflow_search search = {points, limits_of[space->type], cancel, underflow,
                                      (uint64_t)PAIRS_PER_ROW * points->count + SPARE_PAIRS};
    bool marks[MAX_DIMENSIONS] = {false};
    double largest = mark_small_columns(&search, marks);
    /* Points that are all zeros get here only if is_clear() was short of memory. */
    if (largest > 0 && largest < search.limits.extent) {
        underflow->found = true;
        snprintf(underflow->cause, sizeof underflow->cause, "every coordinate is within ±%g",
                 largest);
    } else if (!search_pairs(&search, marks)) {
        return error_no_memory(error);
    }
    return !is_cancelled(cancel) || FAIL(error, ERROR_CANCELLED, "the build was cancelled");
}
