/* A slot is what one batch at a time needs on a device: a queue, device buffers, and pinned host
 * memory that mirrors some of them. It serves any index, and one thread at a time. */
#ifndef DAEMON_ENGINE_SLOT_H
#define DAEMON_ENGINE_SLOT_H

#include <pthread.h>

#include "daemon/engine/batch.h"
#include "daemon/engine/opencl/device.h"

enum slot_buffer {
    BUF_INPUT,  /* the queries, then their groups */
    BUF_OUTPUT, /* a batch_header, then the results */
    BUF_KEY_RANGES,
    BUF_EDGES,
    BUF_COUNTERS, /* round_counters, then the size of each leaf's buffer, which the host lacks */
    BUF_TRACES,

    /* For conversions. */
    BUF_STAGING, /* one group's rows as they were given, or its reply */
    BUF_OUTCOMES,

    /* For sorting the queries. */
    BUF_PROJECTIONS,
    BUF_SORT_ENTRIES,
    BUF_SORT_STARTS,
    BUF_ORDER,

    /* For routing them to chunks. */
    BUF_CHUNK_MARKS,
    BUF_NEAREST_CHUNKS,
    BUF_GATHERED,

    /* For the flush. */
    BUF_PAIRS,
    BUF_PAIR_LEAVES,
    BUF_BUCKETS,
    BUF_JOBS,
    BUF_MASKS,

    /* For the scan of a flat index. */
    BUF_SCANNED,
    BUF_TESTS,
    BUF_QUERY_CODES,

    /* For selecting and listing. */
    BUF_SELECTIONS,
    BUF_RADIX_COUNTS,
    BUF_FILLED,

    BUF_SCRATCH, /* the first of an op's own */
    BUFFERS = BUF_SCRATCH + OP_SCRATCH,
};

#define BUFFER_BIT(buffer) (UINT32_C(1) << (buffer))

/* A tree with more leaves than this has one counter for each. */
#define STRIPED_COUNTERS (1U << 18)

struct slot_plan {
    struct batch_size capacity;
    uint32_t leaves; /* of the largest tree that it will search */
    uint32_t pairs;  /* in a round of a flush; at least 1 */
    bool traced, converts;
    bool chunked; /* it can search a tree in chunks, and lend its device to other slots */
    const struct op *only_op; /* or NULL, for room for all */
};

struct slot {
    struct batch batch;     /* to fill before a search, and to read after it */
    uint32_t pair_capacity; /* of a round */
    double work;            /* the bytes that the batch has been allowed in this time slice */
    cl_command_queue queue;
    cl_mem device[BUFFERS], pinned[BUFFERS];
    void *host[BUFFERS];  /* the pinned, mapped for the slot's life: copies run ten times faster */
    bool header_is_zero;  /* on the device; the usual small batch is spared clearing it */
    pthread_mutex_t lock; /* of the queue and the device's buffers, among chunk scans */
};

/* As many pairs as a slot of this device should have room for. */
uint32_t slot_pairs_for(const struct device_info *device);

/* The device memory that a slot would take. */
size_t slot_size(const struct slot_plan *plan);

struct slot *slot_create(struct device *device, const struct slot_plan *plan, struct error *error);

/* NULL is ignored. */
void slot_destroy(struct slot *slot);

/* A view with one slot's batch and host memory, and the queue and device memory of another, or the
 * same, whose lock must be held. They have one capacity. It is not for slot_destroy(). */
struct slot slot_view(const struct slot *own, const struct slot *lender);

/* The bytes of BUF_OUTPUT that the batch fills, with keys of that type. */
size_t slot_output_size(const struct slot *slot, enum scalar type);

/* The bytes that the batch uses, of a buffer whose size goes by its queries. */
size_t slot_used_size(const struct slot *slot, enum slot_buffer buffer);

/* Each leaf's last job may be short. */
static inline size_t most_jobs(size_t pairs, size_t leaves)
{
    return pairs / JOB_SIZE + MIN(pairs, leaves);
}

/* A flat scan's candidates, and their keys, take the places of a round's pairs and masks. */
static inline uint32_t slot_candidates(const struct slot *slot)
{
    return (slot->pair_capacity + MAX_QUOTA) * (uint32_t)(sizeof(struct pair) / sizeof(cl_uint2));
}

/* How many queries a flat scan has room for at once. */
uint32_t slot_most_scanned(const struct slot *slot, uint32_t dimensions);

/* Where in the input the groups are, in 64-bit words. */
static inline uint32_t slot_groups_at(const struct slot *slot)
{
    return (uint32_t)howmany(slot->batch.used.query_bytes, sizeof(uint64_t));
}

/* The counters as of the last slot_read_counters(). */
static inline const struct round_counters *slot_counters(const struct slot *slot)
{
    return slot->host[BUF_COUNTERS];
}

/* These enqueue, and only the last two wait. */
bool slot_upload(struct slot *slot, struct error *error); /* all of the batch's inputs */
bool slot_download(struct slot *slot, enum scalar type, struct error *error);
bool slot_send(struct slot *slot, enum slot_buffer buffer, size_t size, struct error *error);
bool slot_fetch(struct slot *slot, enum slot_buffer buffer, size_t size, struct error *error);
bool slot_fill(struct slot *slot, enum slot_buffer buffer, cl_uint word, size_t size,
               struct error *error);
bool slot_wait(struct slot *slot, struct error *error);
bool slot_read_counters(struct slot *slot, struct error *error);

/* Fills a traced slot's results with rubbish, so that a test notices any that go unwritten. */
bool slot_poison(struct slot *slot, struct error *error);

#endif
