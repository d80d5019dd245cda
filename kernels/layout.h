/* What the host and the kernels both know. Valid as C and as OpenCL C.
 *
 * A tile is 32 points, stored dimension by dimension, so that 32 lanes read it in whole cache
 * lines. A node is 32 bounding boxes, stored the same way. The root is node 0, and box b of node n
 * encloses node 32n + 1 + b, so there are no pointers. The deepest nodes are the leaves, whose
 * boxes enclose tiles: a leaf is 1,024 points.
 *
 * The last tile, and the last node at each depth, are padded with +infinity and NO_ID. The nodes
 * after that one at its depth are never read.
 *
 * The boxes of a rotated tree enclose the points' places along a few principal axes. Its tiles
 * hold the original coordinates, like any other's, and its nodes above the leaves have plain boxes
 * as well. */
#ifndef KERNELS_LAYOUT_H
#define KERNELS_LAYOUT_H

#ifdef __OPENCL_VERSION__
typedef uint uint32_t;
typedef ulong uint64_t;
typedef long int64_t;
#else
#include <stdint.h>
#endif

#define TILE 32U
#define TILE_BITS 5U
#define LEAF 1024U
#define MAX_LEVELS 6 /* for 2^32 points */
#define NO_ID 0xffffffffU

/* A pair's key is one of these, of the gaps between its coordinates. */
enum norm {
    NORM_SQUARES, /* their sum */
    NORM_SUM,
    NORM_LARGEST,
    NORMS,
};

/* Of a rotated tree. It splits too few times to make use of more. */
#define MAX_AXES 12

/* How much rounding can add to the key of a rotated box, for a query with that key to the centre.
 * docs/exactness.md derives it. */
#define MARGIN_FACTOR(dimensions, epsilon) (((dimensions) + 3) * 128 * (epsilon))
#define MARGIN(key, dimensions, epsilon, smallest)                                     \
    (MARGIN_FACTOR(dimensions, epsilon) * MARGIN_FACTOR(dimensions, epsilon) * (key) + \
     ((dimensions) + MAX_AXES) * 2 * (smallest))

/* What a run of a batch's queries asks for. Asks are in order, and each ends at the next. */
struct query_group {
    /* The bits of the largest key to accept; finite. For a match, the most bytes that scoring one
     * block reads for one query. */
    uint64_t max_key;
    uint32_t first_query;
    uint32_t first_result; /* each query has k results, padded with NO_ID */
    uint32_t k;
    uint32_t
        first_excluded; /* in a self-join, the id that the first query leaves out; else NO_ID */
};

/* A batch comes in one array, [queries][asks], and goes back in one, [header][keys][ids], because
 * each copy costs a small batch as much as its search. */
struct batch_header {
    uint32_t unfinished; /* how many queries the walk left at a bookmark */
    uint32_t extensions; /* that its queries have asked for: see struct walk_limits */
};

/* A limit that no query reaches. */
#define NO_BUDGET 0xffffffffU

/* When a walk stops, by how many tiles and nodes it has read. It decides as it leaves a node.
 *
 * Most queries need few reads, and an equal share of the launch is enough for them. The rest ask
 * for an extension at each node, while the launch has any left. */
struct walk_limits {
    uint32_t least;      /* of the next two, so that a short walk compares only once */
    uint32_t budget;     /* from here on, it stops if a flush would be of use */
    uint32_t share;      /* from here on, it needs extensions */
    uint32_t most;       /* here it stops regardless, or it would outlast the launch's others */
    uint32_t extensions; /* the header's count, at which they run out */
};

/* What a walk carries on from. */
enum walk_start {
    START_AFRESH,
    START_FROM_RESULTS, /* which hold the best of other chunks */
    START_FROM_STATE,   /* and its results; only the vector walk can */
};

/* Where an unfinished query stands. All leaves are done but those under its open boxes. */
struct knn_state {
    uint64_t bound; /* the bits of its k-th key, as of this round */
    /* For each node from the root down to a leaf's parent, a bit for each open box. In the leaf's
     * place is the number of that parent. */
    uint32_t stack[MAX_LEVELS];
    uint32_t first_pair, pairs; /* of this round, that are still to be merged */
};

/* The turns of one launch of tours. A team that has read `budget` tiles and nodes stops. */
struct turns {
    uint32_t first, count, budget;
};

/* Where a team that stopped on its tour stands: at a node that it has yet to read. */
struct range_state {
    uint32_t position;
    uint32_t first_tile, depth;     /* of that node */
    uint32_t stack[MAX_LEVELS - 1]; /* the boxes still to visit in each node above it */
};

/* A query that waits at a leaf. */
struct __attribute__((aligned(16))) pair {
    uint32_t leaf;
    uint32_t counter, place; /* which stripe of the leaf's buffer it is in, and where in that */
    uint32_t row;
};

/* The most counters that share the size of one buffer. */
#define MAX_STRIPES 8U

/* The most pairs of one query in one round, and how its quota grows from each round to the next. */
#define MAX_QUOTA 1024U
#define QUOTA_GROWTH 4U
/* The most nodes that it reads to find them. */
#define NODES_FOR(quota) (TILE + (quota) / 8)

/* A job is a leaf and up to this many of the queries in its buffer. */
#define JOB_SIZE 64U
#define JOB_BITS 7U /* for a count of 1 to JOB_SIZE */

/* An octet is a quarter of a tile. A filter's verdict on a pair is a word for each quarter, in
 * which bit 31 - t marks that octet of tile t as one that may hold a neighbour. */
#define GROUP8 8U
#define QUARTERS (TILE / GROUP8)

/* The float16 copy of a point has two columns more, and is filled up to whole matrix steps. */
#define F16_STEPS(dimensions) (((dimensions) + 2 + 7) / 8)

/* A round's counters, which start at zero. The two that every query adds to are a cache line apart.
 * The sizes of the leaves' buffers follow them, [stripe][leaf]. */
struct round_counters {
    uint32_t claimed; /* pairs, with those that were refused */
    uint32_t padding[31];
    uint32_t unfinished; /* queries that need another round, or a chunk; or tours that stopped */
    uint32_t placed;     /* pairs */
    uint32_t jobs;
    uint32_t unrefined; /* how often a merge has stopped before a query's last pair */
    uint32_t more_padding[28];
};

/* What a query on a tour is after: the points from one (key, id) to
 * another, inclusive, in the order of neighbours. It is empty if the last comes before the first.
 */
struct key_range {
    uint64_t first_key, last_key; /* as bits; finite */
    uint32_t first_id, last_id;
    uint32_t excluded_id; /* an id to leave out, or NO_ID */
    /* The query's own results. When pairs are counted, they are its ask's edges and their totals,
     * and the scope reaches to the last edge. */
    uint32_t first_result, results;
    uint32_t end_item; /* of a match, whose items start where the previous query's end */
};

/* The search for the last of a query's nearest, if its scope holds more than it has results for.
 * Each pass takes a census of what is left in that many bins, and keeps one bin. */
#define RADIX_BITS 8
#define RADIX_BINS (1U << RADIX_BITS)
struct select_state {
    struct key_range left; /* with the `results` that are still to come from it, or 0 when done */
    uint32_t shift;        /* the bits of a bin's width */
    uint32_t subtree,
        subtree_mask; /* while passes are of nearby leaves alone: their numbers' high bits */
    uint32_t padding;
};

/* A query that asks for histograms of some columns, of the points inside its fences. In the inbox
 * it is followed by its gauges, and those by its fences. */
struct histogram_query {
    uint32_t bin_specs, filters;
};

/* A number's bits, changed so that they order as the numbers do, and both zeros are the same. No
 * device's way with denormals can then change a count. */
#define ORDINAL(bits, sign) ((bits) < (sign) ? (sign) + (bits) : (sign) - ((bits) - (sign)))

/* One column's bins. Each result has an edge, as an ordinal, and a total: see bins.h. The first is
 * what lies below the bins, and the last what lies above them. */
#define BIN_BELOW 0U
#define FIRST_BIN 1U
#define SPARE_RESULTS 2U
struct bin_spec {
    /* As bits, or all 0 if the bins are uneven. A value's place is (x - origin) * scale, and on any
     * device that of each finite edge is within `doubt` of its number. */
    uint64_t origin, scale, error_bound;
    uint32_t column, results;
};

/* Of all a chart's gauges. */
#define MAX_BINS (1 << 18)

/* A gauge too large for local memory has frames there for some of its pages: see pages.h. */
#define PAGE_BINS 512U
#define PAGES ((MAX_BINS + SPARE_RESULTS + PAGE_BINS - 1) / PAGE_BINS)
#define PAGE_SAMPLES 256U
#define CACHED_PAGE_SIZE (4UL * (PAGE_BINS + 1))
#define BIN_CACHE_OVERHEAD (4 * PAGES + 2 * PAGE_SAMPLES + 32)

/* From one ordinal to before another. */
struct range_filter {
    uint64_t low, high;
    uint32_t column, padding;
};

/* A work-item charts this many points at a time. */
#define STRIP 16U
#define STRIPS(tiles) (((tiles) + 3) / 4 * (4 * TILE / STRIP))

/* A match-count index is cut into blocks of so many rows, each an inverted index of its own:
 *
 *   directory  [block][column], and then the end: where the column's keywords start
 *   values     [keyword]: int64, distinct and ascending within a column
 *   starts     [keyword], and then the end: where its postings start
 *   postings   uint16: a row of the block that has the keyword
 *   priors     [posting]: the position after its row's previous posting, or 0
 *
 * So the postings of any range of values lie together. Its row scores at the first of them, whose
 * prior is not past their start. */
#define POSTING_BLOCK 32768U

/* A row that has a keyword in the column, from `low` to `high` inclusive, scores the weight. */
struct match_item {
    int64_t low, high;
    uint32_t column, weight;
};

/* Between a score and its key, either way: the best rows come first, as the nearest points do. */
#define SCORE_OF(key) (~(key))
#define COUNTER_BITS(highest) ((highest) >> 8 == 0 ? 8U : (highest) >> 16 == 0 ? 16U : 32U)

/* Which queries go to a chunk, in one pass over a tree that is cut into chunks. */
enum chunk_rule {
    CHUNK_NEAREST,      /* those that are nearer to it than to any other */
    CHUNK_WITHIN_BOUND, /* of the rest, those whose k-th best so far reaches it */
    CHUNK_IN_KEY_RANGE, /* those whose scope does */
    CHUNK_IN_SELECTION, /* those for which what is left in their sieve does */
};

#define MAX_CHUNKS 4096U
#define NO_CHUNK 0xffffffffU

enum backend {
    BACKEND_PTX,      /* 32 lanes to a query, by NVIDIA's warp instructions */
    BACKEND_PORTABLE, /* the same walk, through local memory */
    BACKEND_VECTOR,   /* a work-item to a query, with vector types; for CPUs */
    BACKENDS,
};

/* What the kernels report of a query when asked to, so that tests can tell which path ran. */
struct trace {
    uint32_t backend;
    uint32_t k_class;  /* the largest k that the kernel was compiled for, or a counter's bits */
    uint32_t position; /* the query's place in the order of work */
    uint32_t tiles;    /* that its tours read; or that the walk did, with its nodes */
    uint32_t leaves;   /* that were flushed against it */
    uint32_t group8s;  /* that passed the filter */
    uint32_t passes; /* by all its teams, in all passes; or a chart's readings in local memory... */
    uint32_t spills; /* ...and those without */
};

#endif
