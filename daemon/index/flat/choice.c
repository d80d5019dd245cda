/* Decides whether points make a flat index, without building a tree of them.
 *
 * A tree prunes where a point's near neighbours are much nearer than the rest. That contrast fades
 * as the points spread over more dimensions, whichever way those are turned. */
#include "daemon/index/flat/flat.h"
#include "daemon/index/quickselect.h"

/* In fewer dimensions, a tree's flush is as fast even if it prunes nothing. */
#define MIN_DIMENSIONS 32
/* A walk through fewer coordinates is over before a scan's launches are. */
#define MIN_COORDINATES (1U << 18)

#define SAMPLE_POINTS 2048
#define SAMPLE_QUERIES 33
/* A near neighbour is at this part of the way through the sample. */
#define NEAR_PART 200

/* In MIN_DIMENSIONS, a tree and a scan are about equally fast at this ratio of a near neighbour's
 * key to the median key. In more, a tree must prune better to keep up. */
#define EVEN_RATIO 0.35

/* Sums in several chains, which vectorise. */
static double squared_distance(const double *a, const double *b, size_t dimensions)
{
    double sums[4] = {0};
    for (size_t j = 0; j + 4 <= dimensions; j += 4) {
        for (size_t i = 0; i < 4; i++)
            sums[i] += (a[j + i] - b[j + i]) * (a[j + i] - b[j + i]);
    }
    for (size_t j = dimensions / 4 * 4; j < dimensions; j++)
        sums[0] += (a[j] - b[j]) * (a[j] - b[j]);
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static bool lacks_contrast(const struct points *sample, size_t query)
{
    uint32_t dimensions = sample->space.dimensions, count = sample->count;
    struct select_item keys[SAMPLE_POINTS];
    for (uint32_t i = 0; i < count; i++)
        keys[i] = (struct select_item){
            squared_distance(points_row(sample, query), points_row(sample, i), dimensions), i};
    uint64_t random = 0;
    uint32_t near = howmany(count, NEAR_PART);
    quickselect(keys, count, count / 2, &random);
    quickselect(keys, count / 2, near, &random);
    double ratio = EVEN_RATIO * sqrt(sqrt((double)MIN_DIMENSIONS / dimensions));
    return keys[near].value > ratio * keys[count / 2].value;
}

/* Without memory for a sample, a scan is the safe choice: it needs less than a build. */
static bool scan_pays(const struct points *points)
{
    uint32_t dimensions = points->space.dimensions, votes = 0;
    if (dimensions < MIN_DIMENSIONS || (size_t)points->count * dimensions < MIN_COORDINATES)
        return false;
    struct points sample;
    bool has_sample = points_sample(&sample, points, SAMPLE_POINTS) &&
                      (sample.space.type == SCALAR_F64 || points_widen(&sample));
    for (size_t i = 0; has_sample && i < SAMPLE_QUERIES; i++)
        votes += lacks_contrast(&sample, i * sample.count / SAMPLE_QUERIES);
    points_clear(&sample);
    return !has_sample || votes > SAMPLE_QUERIES / 2;
}

bool flat_is_certain(const struct space *space, enum tristate flatness)
{
    return space->metric == METRIC_DOT ||
           (flat_is_possible(space) &&
            tristate_resolve(flatness, space->dimensions > MAX_MARGIN_DIMENSIONS));
}

bool flat_is_chosen(const struct points *points, enum tristate flatness)
{
    return flat_is_certain(&points->space, flatness) ||
           (flatness == TRISTATE_AUTO && flat_is_possible(&points->space) && scan_pays(points));
}
