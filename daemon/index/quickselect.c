#include "daemon/index/quickselect.h"

#include <math.h>
#include <stdbool.h>

#include "base/random.h"

/* Below this many entries, choosing a pivot well costs more than it saves. */
#define WORTH_SAMPLING 48

static void swap(struct select_item *a, struct select_item *b)
{
    struct select_item kept = *a;
    *a = *b;
    *b = kept;
}

/* Returns the place of an entry whose rank is close to the one wanted: that of the same quantile
 * of a random sample. Two passes then do nearly all the work. */
static size_t choose_pivot(struct select_item *entries, size_t count, size_t rank, uint64_t *random)
{
    if (count < WORTH_SAMPLING)
        return random_below(random, count);
    size_t sample = (size_t)sqrt((double)count);
    for (size_t i = 0; i < sample; i++)
        swap(&entries[i], &entries[i + random_below(random, count - i)]);
    /* Erring toward the middle leaves the wanted entry on the shorter side. */
    size_t quantile = 1 + rank * (sample - 2) / count;
    quickselect(entries, sample, quantile, random);
    return quantile;
}

/* Has no branch on the data, which a processor would mispredict every other time. */
static size_t partition(struct select_item *entries, size_t count, size_t pivot_at)
{
    swap(&entries[pivot_at], &entries[count - 1]);
    struct select_item pivot = entries[count - 1];
    size_t smaller = 0;
    for (size_t i = 0; i < count - 1; i++) {
        struct select_item entry = entries[i];
        entries[i] = entries[smaller];
        entries[smaller] = entry;
        smaller += (entry.value < pivot.value) |
                   ((entry.value <= pivot.value) & (entry.point < pivot.point));
    }
    swap(&entries[smaller], &entries[count - 1]);
    return smaller;
}

void quickselect(struct select_item *entries, size_t count, size_t rank, uint64_t *random)
{
    while (count > 1) {
        size_t found = partition(entries, count, choose_pivot(entries, count, rank, random));
        if (found == rank)
            return;
        if (rank < found) {
            count = found;
        } else {
            entries += found + 1;
            count -= found + 1;
            rank -= found + 1;
        }
    }
}
