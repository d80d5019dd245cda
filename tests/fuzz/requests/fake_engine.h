/* An engine that checks its placements and batches, and searches nothing. For every query, a
 * point's key grows with its id, so neighbours come in order of id. All of a query's pairs fall in
 * one bin. Every row of a corpus has the highest score. */
#ifndef TESTS_FUZZ_REQUESTS_FAKE_ENGINE_H
#define TESTS_FUZZ_REQUESTS_FAKE_ENGINE_H

#include "daemon/core/scheduler/device_monitor.h"

#define FAKE_DEVICES 3

/* A batch fails with this message if another device could answer it, and it cannot yet have been
 * tried often. No client may see it. */
#define AVOIDABLE_FAILURE "one of the devices failed"

struct fake_engine {
    struct engine engine;
    const struct device_monitor *monitor; /* to be set before any batch */
    void (*on_batch)(unsigned device);    /* called while a batch is on the device */
    unsigned failures[FAKE_DEVICES];      /* so many of each device's next calls fail */
    int64_t budget; /* batches use it up, and then fail, which keeps an input short */
    unsigned device_indexes, failed_batches;
    struct batch *batches[FAKE_DEVICES][ENGINE_SLOTS];
};

/* The devices' capabilities are left to the caller. */
void fake_engine_init(struct fake_engine *fake, unsigned devices,
                      void (*on_batch)(unsigned device));

/* The memory that an index takes on a device. */
uint64_t fake_engine_bytes(const struct device_index *device_index, unsigned device);

/* What the engine counts at that place among a column's results. */
static inline uint64_t fake_engine_total(uint32_t column, size_t place)
{
    return (uint64_t)column << 32 | place;
}

#endif
