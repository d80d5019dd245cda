/* An engine that checks its placements and batches, and searches nothing. For every query, a
 * point's key grows with its id, so neighbours come in order of id. All of a query's pairs fall in
 * one bin. Every row of a corpus has the highest score. */
#ifndef TESTS_FUZZ_REQUESTS_DUMMY_H
#define TESTS_FUZZ_REQUESTS_DUMMY_H

#include "daemon/core/scheduler/device_monitor.h"

#define MOST_DEVICES 3

/* A batch fails with this message if another device could answer it, and it cannot yet have been
 * tried often. No client may see it. */
#define AVOIDABLE_FAILURE "one of the devices failed"

struct dummy {
    struct engine engine;
    const struct device_monitor *monitor; /* to be set before any batch */
    void (*meanwhile)(unsigned device);   /* called while a batch is on it */
    unsigned failures[MOST_DEVICES];      /* so many of each one's next calls fail */
    int64_t fuel; /* batches use it up, and then fail, which keeps an input short */
    unsigned holdings, failed_batches;
    struct batch *batches[MOST_DEVICES][ENGINE_SLOTS];
};

/* The devices' traits are left to the caller. */
void dummy_init(struct dummy *dummy, unsigned devices, void (*meanwhile)(unsigned device));

/* The memory that it takes on a device. */
uint64_t dummy_bytes(const struct device_index *device_index, unsigned device);

/* What it counts at that place among a gauge's results. */
static inline uint64_t dummy_total(uint32_t column, size_t place)
{
    return (uint64_t)column << 32 | place;
}

#endif
