#include "daemon/index/quickselect.h"

#include <math.h>

#include "base/random.h"

/* Below this many items, choosing a pivot well costs more than it saves. */
#define WORTH_SAMPLING 48

static void swap(struct select_item *a, struct select_item *b)
{
    struct select_item kept = *a;
    *a = *b;
    *b = kept;
}

/* Returns the position of an item whose rank is close to the one wanted: that of the same quantile
 * of a random sample. Two passes then do nearly all the work. */
static size_t choose_pivot(struct select_item *items, size_t count, size_t rank, uint64_t *random)
{
    if (count < WORTH_SAMPLING)
        return random_below(random, count);
    size_t sample = (size_t)sqrt((double)count);
    for (size_t i = 0; i < sample; i++)
        swap(&items[i], &items[i + random_below(random, count - i)]);
    /* Erring toward the middle leaves the wanted item on the shorter side. */
    size_t quantile = 1 + rank * (sample - 2) / count;
    quickselect(items, sample, quantile, random);
    return quantile;
}

/* This has no branch on the data, which a processor would mispredict every other time. */
static size_t partition(struct select_item *items, size_t count, size_t pivot_at)
{
    swap(&items[pivot_at], &items[count - 1]);
    struct select_item pivot = items[count - 1];
    size_t smaller = 0;
    for (size_t i = 0; i < count - 1; i++) {
        struct select_item item = items[i];
        items[i] = items[smaller];
        items[smaller] = item;
        smaller +=
            (item.value < pivot.value) | ((item.value <= pivot.value) & (item.point < pivot.point));
    }
    swap(&items[smaller], &items[count - 1]);
    return smaller;
}

void quickselect(struct select_item *items, size_t count, size_t rank, uint64_t *random)
{
    while (count > 1) {
        size_t found = partition(items, count, choose_pivot(items, count, rank, random));
        if (found == rank)
            return;
        if (rank < found) {
            count = found;
        } else {
            items += found + 1;
            count -= found + 1;
            rank -= found + 1;
        }
    }
}
