/* A pager cuts a long list of neighbours into pages, each a key range that starts after the last.
 *
 * A select finds a page of an exact length, but reads all the rest of the list to do so. So only
 * the first page is a select. Each later one lists a range whose end is predicted from the page
 * before, and reads little else. A range that holds too many is narrowed by their count; if that
 * fails too, as it may among ties, a select within it follows. */
#ifndef DAEMON_CORE_QUERIES_PAGER_H
#define DAEMON_CORE_QUERIES_PAGER_H

#include "daemon/index/neighbour_sort.h"

struct pager {
    /* The caller sets these, and zeroes the rest. */
    uint32_t length;   /* of the list; more than `selected` */
    uint64_t max_key;  /* of the list */
    uint32_t selected; /* the results of a select; at least 4 */
    uint32_t room;     /* the most results of any other page */

    uint32_t listed; /* so far */
    bool overflowed; /* the last range held too many */
    struct page {
        bool selects; /* it is the range's first `results`; or else the whole range, if that fits */
        uint32_t results;
        struct neighbour first, last;
    } next;
};

/* Plans the first page. */
void pager_start(struct pager *pager);

static inline bool pager_has_more(const struct pager *pager)
{
    return pager->listed < pager->length;
}

/* Takes the results of the next page, as its op left them, and plans another. Returns how many
 * neighbours the row now starts with, in order; perhaps none. The scratch is that of a sort of
 * `room`. */
uint32_t pager_advance(struct pager *pager, struct neighbour_row row, void *scratch);

#endif
