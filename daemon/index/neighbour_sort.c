/* A radix sort, from the highest digit in which a run's neighbours differ. It leaves short runs to
 * one insertion sort at the end. */
#include "daemon/index/neighbour_sort.h"

#include <string.h>
#include <sys/param.h>

#include "kernels/layout.h"

#define DIGIT_BITS 11U
#define SHORT_RUN 24

static unsigned bit_length(uint64_t value)
{
    return value == 0 ? 0 : 64 - (unsigned)__builtin_clzll(value);
}

static struct neighbour_row row_from(struct neighbour_row row, size_t first)
{
    return (struct neighbour_row){row.type, (char *)row.keys + first * scalar_size(row.type),
                                  row.ids + first};
}

/* The leading bits of a key's offset from the least; or of an id's, if all keys are equal. */
struct digit {
    bool of_id;
    uint64_t least;
    unsigned shift;
    uint32_t values;
};

static uint32_t digit_of(struct digit digit, struct neighbour neighbour)
{
    return (uint32_t)(((digit.of_id ? neighbour.id : neighbour.key) - digit.least) >> digit.shift);
}

static struct digit choose_digit(struct neighbour_row row, uint32_t count)
{
    struct neighbour least = neighbour_at(row, 0), most = least;
    for (uint32_t i = 1; i < count; i++) {
        struct neighbour next = neighbour_at(row, i);
        least = (struct neighbour){MIN(least.key, next.key), MIN(least.id, next.id)};
        most = (struct neighbour){MAX(most.key, next.key), MAX(most.id, next.id)};
    }
    bool of_id = least.key == most.key;
    uint64_t span = of_id ? most.id - least.id : most.key - least.key;
    unsigned bits = MIN(bit_length(count) + 1, DIGIT_BITS);
    unsigned shift = MAX(bit_length(span), bits) - bits;
    return (struct digit){of_id, of_id ? least.id : least.key, shift,
                          (uint32_t)(span >> shift) + 1};
}

/* Each level of the recursion takes at least 6 of a neighbour's 96 bits. */
static void sort_into_short_runs(struct neighbour_row row, uint32_t count,
                                 struct neighbour_row spare)
{
    struct digit digit = choose_digit(row, count);
    if (digit.values == 1)
        return;
    uint32_t places[(1 << DIGIT_BITS) + 1];
    memset(places, 0, (digit.values + 1) * sizeof *places);
    for (uint32_t i = 0; i < count; i++)
        places[digit_of(digit, neighbour_at(row, i)) + 1]++;
    for (uint32_t value = 1; value < digit.values; value++)
        places[value] += places[value - 1];
    for (uint32_t i = 0; i < count; i++) {
        struct neighbour next = neighbour_at(row, i);
        neighbour_set(spare, places[digit_of(digit, next)]++, next);
    }
    memcpy(row.keys, spare.keys, count * scalar_size(row.type));
    memcpy(row.ids, spare.ids, count * sizeof *row.ids);

    for (uint32_t value = 0, first = 0; value < digit.values; first = places[value++]) {
        if (places[value] - first > SHORT_RUN)
            sort_into_short_runs(row_from(row, first), places[value] - first, spare);
    }
}

static void insertion_sort(struct neighbour_row row, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++) {
        struct neighbour next = neighbour_at(row, i);
        uint32_t place = i;
        for (; place > 0 && neighbour_before(next, neighbour_at(row, place - 1)); place--)
            neighbour_set(row, place, neighbour_at(row, place - 1));
        neighbour_set(row, place, next);
    }
}

uint32_t neighbour_sort(struct neighbour_row row, uint32_t room, void *scratch)
{
    uint32_t count = 0;
    while (count < room && row.ids[count] != NO_ID)
        count++;
    if (count > SHORT_RUN) {
        struct neighbour_row spare = {row.type, scratch, (uint32_t *)((uint64_t *)scratch + count)};
        sort_into_short_runs(row, count, spare);
    }
    insertion_sort(row, count);
    return count;
}
