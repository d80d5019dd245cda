#include "daemon/core/queries/pager.h"

#include <math.h>
#include <sys/param.h>

#include "kernels/layout.h"

/* A range is meant to fill this much of a page. */
#define FILL 0.8
/* Few points say little of those to come, so a range is at most this many times the last. */
#define MAX_GROWTH 8

/* A range's width counts the pairs of a key and an id, so that it can measure ties too. */
#define KEY_WIDTH 0x1p32

static double width_of(struct neighbour first, struct neighbour last)
{
    return (double)(last.key - first.key) * KEY_WIDTH + ((double)last.id - first.id) + 1;
}

/* The end of a range of that width, rounded up to a whole key unless it is within one. */
static struct neighbour end_of(struct neighbour first, double width, uint64_t max_key)
{
    double last_id = first.id + width, keys = floor(last_id / KEY_WIDTH);
    if (keys == 0)
        return (struct neighbour){first.key, (uint32_t)last_id};
    uint64_t step = (uint64_t)fmin(keys, 0x1p63);
    return (struct neighbour){first.key + MIN(step, max_key - first.key), NO_ID};
}

static struct neighbour successor(struct neighbour neighbour)
{
    return (struct neighbour){neighbour.key + (neighbour.id == NO_ID), neighbour.id + 1};
}

/* Plans a page from `first`, given a range of that width with `count` points after `earlier` ones.
 * A ball's count goes about as a power of its key, and a key's bits as its logarithm. So the
 * logarithm of the count grows about evenly with the width. */
static void plan_list(struct pager *pager, struct neighbour first, double width, uint32_t earlier,
                      uint32_t count)
{
    uint32_t left = pager->length - pager->listed;
    struct neighbour last = {pager->max_key, NO_ID};
    if (left > pager->room) {
        double wanted = log1p(FILL * pager->room / pager->listed);
        double seen = fmax(log1p((double)count / earlier), wanted / MAX_GROWTH);
        last = end_of(first, width * wanted / seen, pager->max_key);
    }
    pager->next = (struct page){false, MIN(left, pager->room), first, last};
}

void pager_start(struct pager *pager)
{
    pager->next = (struct page){true, pager->selected, .last = {pager->max_key, NO_ID}};
}

/* Only the farther half of a select is a guide, as the first page starts at key 0. */
static uint32_t advance_select(struct pager *pager, struct neighbour_row row)
{
    uint32_t count = pager->selected, half = count / 2;
    struct neighbour last = neighbour_at(row, count - 1);
    pager->listed += count;
    pager->overflowed = false;
    plan_list(pager, successor(last), width_of(neighbour_at(row, count - half), last),
              pager->listed - half, half);
    return count;
}

uint32_t pager_advance(struct pager *pager, struct neighbour_row row, void *scratch)
{
    const struct page page = pager->next;
    if (page.selects)
        return advance_select(pager, row);

    uint32_t earlier = pager->listed, count = neighbour_sort(row, page.results, scratch);
    /* A range that gets no results has its count of points in place of the first key. */
    uint32_t in_range = count > 0 ? count : (uint32_t)neighbour_at(row, 0).key;
    bool overflows = in_range > count;
    pager->listed += count;
    if (overflows && pager->overflowed)
        pager->next = (struct page){true, pager->selected, page.first, page.last};
    else
        plan_list(pager, overflows ? page.first : successor(page.last),
                  width_of(page.first, page.last), earlier, in_range);
    pager->overflowed = overflows;
    return count;
}
