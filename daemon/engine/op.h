/* An op is one kind of operation on a device, such as k-NN or a radius count. All queries of a
 * batch have the same one. Each is an object in a file of its own under ops/, with a row in OPS.
 * The engine and the scheduler read its fields, and never ask which op it is. */
#ifndef DAEMON_ENGINE_OP_H
#define DAEMON_ENGINE_OP_H

#include "daemon/index/dataset.h"

#define OPS(X)                     \
    X(OP_KNN, knn)                 \
    X(OP_KNN_SELECT, knn_select)   \
    X(OP_RANGE_COUNT, range_count) \
    X(OP_RANGE_LIST, range_list)   \
    X(OP_PAIR_COUNT, pair_count)   \
    X(OP_HISTOGRAM, histogram)     \
    X(OP_MATCH, match)             \
    X(OP_BUILD, build)             \
    X(OP_CONVERT, convert)

#define OP_ID(id, name) id,
enum op_id {
    OPS(OP_ID) OP_COUNT
};
#undef OP_ID

/* The arrays of a batch that an op reads, besides its queries' bytes and their groups. */
enum op_input {
    IN_POINTS = 1, /* those bytes are points of the index's space */
    IN_KEY_RANGES = 2,
    IN_EDGES = 4,
};

enum op_output {
    OUT_NEIGHBOURS, /* keys and ids */
    OUT_COUNTS,     /* 32 bits for each query */
    OUT_TOTALS,     /* 64 bits for each edge, shared by the queries of a group */
};

/* How much of the index one query reads. */
enum op_reads {
    READS_LIKE_RESULTS, /* little, if it has few results */
    READS_UNKNOWN,      /* any amount, however few its results */
    READS_EVERYTHING,
};

/* The bytes of a device buffer for an op's own use. All ops share OP_SCRATCH such buffers. */
struct op_scratch {
    size_t each_query, besides;
};
#define OP_SCRATCH 3

struct batch_size;
struct compilation;
struct device;
struct exec;
struct fixture;
struct variant;

struct op {
    enum op_id id;
    const char *name; /* for users, in the plural */
    unsigned inputs;  /* of enum op_input */
    enum op_output output;

    /* What its queries cost, for the scheduler. All but `reads` may be 0 or NULL. */
    enum op_reads reads;
    uint32_t max_results; /* of a batch */
    uint32_t (*max_queries)(const struct batch_size *capacity, const struct dataset *data);
    /* The smallest batch that is worth running, as a smaller one would take as long. */
    uint32_t (*min_queries)(const struct dataset *data);
    /* Among how many subgroups or work-groups one query can be split. */
    uint32_t (*parallelism)(const struct dataset *data);

    struct op_scratch scratch[OP_SCRATCH];
    /* The slot's buffers, besides the output, that a batch takes along to another device's chunks.
     * Each is a BUFFER_BIT(). */
    uint32_t carried;
    bool flushes; /* it needs the flush's kernels, if the tree has a filter */

    /* Compiles its own kernels. Those that sort queries, route them to chunks and flush them come
     * with IN_POINTS and `flushes`. */
    bool (*compile)(const struct compilation *compilation);
    /* Answers the batch, which is on the device, and ends with exec_download(). It is NULL for an
     * op that has no batches. */
    bool (*run)(struct exec *exec);

    /* Their counterparts for a flat index, if its queries are points: see ops/flat.h. */
    bool (*compile_flat)(const struct compilation *compilation);
    bool (*run_flat)(struct exec *exec);

    /* Compares it with a plain scan, on the fixture's test case. */
    bool (*test)(struct fixture *fixture, struct error *error);
    /* Runs the few test cases that launch each kernel of a variant: see selftest/trial.h. */
    bool (*trial)(struct device *device, const struct variant *variant, bool is_warm_up,
                  struct error *error);
};

#define OP_OBJECT(id, name) extern const struct op name##_op;
OPS(OP_OBJECT)
#undef OP_OBJECT

extern const struct op *const ops[OP_COUNT];

static inline bool op_has(const struct op *op, enum op_input input)
{
    return (op->inputs & input) != 0;
}

/* The op that an index of this kind is ready for once it is uploaded. */
const struct op *default_op(const struct dataset *data);

#endif
