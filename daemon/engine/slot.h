/* What one batch at a time needs on a device: a queue, pinned host memory, and scratch space.
 * A slot serves any index, and one thread at a time. */
#ifndef DAEMON_ENGINE_SLOT_H
#define DAEMON_ENGINE_SLOT_H

#include <pthread.h>

#include "daemon/engine/batch.h"
#include "daemon/engine/opencl/device.h"
#include "daemon/index/space.h"

enum slot_buffer {
    BUF_INPUT,  /* the queries, then the asks */
    BUF_OUTPUT, /* a batch_header, the keys, then the ids */
    BUF_TRACES,
    BUF_KEY_RANGES,
    BUF_EDGES,
    BUF_COUNTERS,  /* a round's, then the size of each leaf's buffer; the host has only the first */
    SHARED_ARRAYS, /* those above have a twin on the host */
    BUF_CHUNK_MARKS = SHARED_ARRAYS,
    BUF_NEAREST_CHUNKS,
    BUF_SELECTIONS,
    BUF_RADIX_COUNTS,
    BUF_FILLED,
    JOURNEY_ARRAYS, /* and so have those, in a slot for journeys */
    BUF_PROJECTIONS = JOURNEY_ARRAYS,
    BUF_SORT_ENTRIES,
    BUF_SORT_STARTS,
    BUF_ORDER,
    BUF_GATHERED, /* a chunk's queries; and once they have walked, every other round's unfinished
                   * ones
                   */
    UNFINISHED,
    BOOKMARKS,
    BUF_PAIRS,
    BUF_JOBS,
    BUF_BUCKETS,
    BUF_PAIR_LEAVES,
    BUF_MASKS,
    STOPPED_TOURS, /* these two take turns */
    OTHER_STOPPED_TOURS,
    PRESCORED,
    BUFFERS,
};

/* A tree with more leaves than this has one counter for each. */
#define STRIPED_COUNTERS (1U << 18)

struct slot_plan {
    struct batch_size capacity;
    uint32_t leaves; /* of the largest tree that it will search */
    uint32_t pairs;  /* in a round of a flush; at least 1 */
    bool traced;
    bool walks_only; /* it then has no room for other ops */
    bool chunked;    /* it can search a tree in chunks, and lend its device to other slots */
};

struct slot {
    struct batch batch;                    /* to fill before a search, and to read after it */
    uint32_t pair_capacity, tour_capacity; /* of a round, and of a launch */
    uint32_t units;                        /* its device's */
    double work; /* the bytes that the batch has been allowed in this time slice */
    cl_command_queue queue;
    cl_mem device[BUFFERS];
    cl_mem pinned[JOURNEY_ARRAYS];
    void *host[JOURNEY_ARRAYS]; /* those, mapped for the slot's life: copies run ten times faster */
    bool header_is_zero;        /* on the device; the usual small batch is spared clearing it */
    pthread_mutex_t lock;       /* of the queue and the device's arrays, among journeys */
};

/* As many pairs as a slot of this device should have room for. */
uint32_t slot_pairs_for(const struct device_info *device);

/* The device memory that it would take. */
size_t slot_size(const struct slot_plan *plan);

struct slot *slot_create(struct device *device, const struct slot_plan *plan, struct error *error);

/* NULL is ignored. */
void slot_destroy(struct slot *slot);

/* A stand-in, with one slot's batch and host memory, and the queue and device memory of another, or
 * the same, whose lock must be held. They have one capacity. It is not for slot_destroy(). */
struct slot slot_borrow(const struct slot *own, const struct slot *lender);

/* The bytes of OUTBOX that the batch's results fill, whatever its op. */
size_t slot_output_size(const struct slot *slot, enum scalar type);

/* Each leaf's last job may be short. */
static inline size_t most_jobs(size_t pairs, size_t leaves)
{
    return pairs / JOB_SIZE + (pairs < leaves ? pairs : leaves);
}

/* Where in the inbox the asks are, in 64-bit words. */
static inline uint32_t slot_groups_at(const struct slot *slot)
{
    return (uint32_t)((slot->batch.used.query_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
}

/* As of the last slot_read_tally(). */
static inline const struct round_counters *slot_counters(const struct slot *slot)
{
    return slot->host[BUF_COUNTERS];
}

/* Of these, only the last two wait. */
bool slot_upload(struct slot *slot, struct error *error); /* all that the batch asks */
bool slot_download(struct slot *slot, enum scalar type, struct error *error);
bool slot_send(struct slot *slot, enum slot_buffer array, size_t size, struct error *error);
bool slot_fetch_traces(struct slot *slot, struct error *error); /* if it has any */
bool slot_fetch(struct slot *slot, enum slot_buffer array, size_t size, struct error *error);
bool slot_fill(struct slot *slot, enum slot_buffer array, cl_uint word, size_t size,
               struct error *error);
bool slot_clear_results(struct slot *slot, enum scalar type, struct error *error);
bool slot_clear_traces(struct slot *slot, struct error *error);
bool slot_wait(struct slot *slot, struct error *error);
bool slot_read_counters(struct slot *slot, struct error *error);

/* Fills a traced slot's results with rubbish, so that a test notices any that go unwritten. */
bool slot_poison(struct slot *slot, struct error *error);

#endif
