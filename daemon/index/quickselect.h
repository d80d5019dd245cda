/* Quickselect, in linear time whatever the input's order or repeats. */
#ifndef DAEMON_INDEX_QUICKSELECT_H
#define DAEMON_INDEX_QUICKSELECT_H

#include <stddef.h>
#include <stdint.h>

/* Items are ordered by value, then by point, so that no two are equal. */
struct select_item {
    double value;
    uint32_t point;
};

/* Moves the item of that rank to items[rank], and all smaller ones before it. */
void quickselect(struct select_item *items, size_t count, size_t rank, uint64_t *random);

#endif
