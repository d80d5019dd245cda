/* The pager and its sort, on lists that are known in advance. The ops are stand-ins, which count
 * the points of every range that they are asked for. */
#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/random.h"
#include "daemon/core/queries/pager.h"
#include "daemon/index/space.h"

/* As many pages as a real list of 100 million has. */
#define SELECTED 128
#define ROOM 1024
#define LENGTH (200 * ROOM)
/* A select reads its range about this many times. */
#define SELECT_PASSES 3

static uint64_t seed = 1;

static double ball(double u)
{
    return pow(u, 2.0 / 3);
}

/* Distances in many dimensions lie close to their mean. */
static double noise(double u)
{
    double sum = u;
    for (int i = 1; i < 4; i++)
        sum += random_unit(&seed);
    return 128 + 32 * (sum - 2);
}

static double duplicates(double u)
{
    return floor(u);
}

static double lattice(double u)
{
    return floor(1000 * ball(u));
}

/* Each is longer than a page. */
static double long_ties(double u)
{
    return floor(u * 130);
}

static double clusters(double u)
{
    return floor(u * 50) + 1e-3 * random_unit(&seed);
}

static double every_scale(double u)
{
    return exp2(240 * u - 120);
}

/* For dot. Most keys lie in the gap around 0, and those beyond it have their top bit set. */
static double both_signs(double u)
{
    return noise(u) - 128;
}

struct shape {
    double (*key)(double uniform);
    double steps, reads; /* the most, as multiples of the fewest possible */
};

static int compare(const void *a, const void *b)
{
    const struct neighbour *one = a, *other = b;
    return neighbour_before(*other, *one) - neighbour_before(*one, *other);
}

static uint32_t count_before(const struct neighbour *list, uint32_t length, struct neighbour bound)
{
    uint32_t low = 0, high = length;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (neighbour_before(list[middle], bound))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Answers as knn_select or range_list does. Returns the points in the range. */
static uint32_t run_op(const struct neighbour *list, uint32_t length, struct page page,
                       struct neighbour_row row)
{
    uint32_t first = count_before(list, length, page.first);
    uint32_t end = count_before(list, length, page.last);
    end += end < length && compare(&list[end], &page.last) == 0;
    uint32_t count = page.selects ? MIN(end - first, page.results) : end - first;
    memset(row.ids, 0xff, page.results * sizeof *row.ids);
    if (count == 0 || count > page.results)
        neighbour_set(row, 0, (struct neighbour){count, NO_ID});
    for (uint32_t i = 0; count <= page.results && i < count; i++) {
        uint32_t place = page.selects ? i : (uint32_t)random_below(&seed, i + 1);
        neighbour_set(row, i, neighbour_at(row, place));
        neighbour_set(row, place, list[first + i]);
    }
    return end - first;
}

static void check_pages(const struct shape *shape, enum scalar type, uint32_t length)
{
    static struct neighbour list[LENGTH];
    static uint64_t keys[ROOM], scratch[ROOM * NEIGHBOUR_SORT_BYTES / sizeof(uint64_t)];
    static uint32_t ids[ROOM];
    const struct neighbour_row row = {type, keys, ids};
    const struct key_converter converter = {
        type, .metric = shape->key == both_signs ? METRIC_DOT : METRIC_EUCLIDEAN};
    for (uint32_t i = 0; i < length; i++) {
        uint64_t key = key_bits(&converter, shape->key(random_unit(&seed)));
        list[i] = (struct neighbour){key, NO_ID - 1 - 3 * i};
    }
    qsort(list, length, sizeof *list, compare);

    struct pager pager = {
        .length = length, .max_key = list[length - 1].key, .selected = SELECTED, .room = ROOM};
    pager_start(&pager);
    uint32_t listed = 0, steps = 0;
    uint64_t reads = 0;
    for (; pager_has_more(&pager); steps++) {
        assert_in_range(steps, 0, shape->steps * (20 + (double)length / ROOM));
        assert_in_range(pager.next.results, 1, ROOM);
        uint32_t in_range = run_op(list, length, pager.next, row);
        /* The first select finds its own bound, near the query. */
        reads += steps == 0 ? 0 : in_range * (pager.next.selects ? SELECT_PASSES : 1);
        uint32_t count = pager_advance(&pager, row, scratch);
        for (uint32_t i = 0; i < count; i++) {
            struct neighbour found = neighbour_at(row, i);
            assert_int_equal(compare(&found, &list[listed++]), 0);
        }
    }
    assert_int_equal(listed, length);
    assert_in_range(reads, 0, shape->reads * (length + 4 * ROOM));
}

static void pages_are_the_list_and_take_linear_work(void **state)
{
    static const uint32_t lengths[] = {SELECTED + 1, SELECTED + ROOM, SELECTED + ROOM + 1,
                                       10 * ROOM, LENGTH};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        check_pages(*state, SCALAR_F32, lengths[i]);
        check_pages(*state, SCALAR_F64, lengths[i]);
    }
}

#define SHAPE(key, steps, reads)                                                        \
    {                                                                                   \
#key, pages_are_the_list_and_take_linear_work, .initial_state = &(struct shape) \
        {                                                                               \
            key, steps, reads                                                           \
        }                                                                               \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHAPE(ball, 1.3, 1.2),        SHAPE(noise, 1.3, 1.2),   SHAPE(duplicates, 1.3, 1.2),
        SHAPE(lattice, 1.6, 1.5),     SHAPE(long_ties, 16, 20), SHAPE(clusters, 6, 20),
        SHAPE(every_scale, 1.3, 1.2), SHAPE(both_signs, 4, 20),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
