/* The data layouts that the host and the kernels both know. Valid as C and as OpenCL C. */
#ifndef KERNELS_LAYOUT_H
#define KERNELS_LAYOUT_H

#ifdef __OPENCL_VERSION__
typedef uint uint32_t;
typedef ulong uint64_t;
typedef long int64_t;
#else
#include <stdint.h>
#endif

/* Not fmin() and fmax(): their care for NaN takes a CPU several instructions. */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* A number's bits, changed so that they order as the numbers do, and both zeros are the same. No
 * device's way with denormals can then change a comparison. */
#define ORDINAL(bits, sign) ((bits) < (sign) ? (sign) + (bits) : (sign) - ((bits) - (sign)))
#define FROM_ORDINAL(ordinal, sign) \
    ((ordinal) < (sign) ? (sign) + ((sign) - (ordinal)) : (ordinal) - (sign))

/* ---- The tree ----
 *
 * A tile is 32 points, stored dimension by dimension, so that 32 lanes read it in whole cache
 * lines. A node is 32 bounding boxes, stored the same way. The root is node 0, and box b of node n
 * encloses node 32n + 1 + b, so there are no pointers. The deepest nodes are the leaves, whose
 * boxes enclose tiles: a leaf is 1,024 points.
 *
 * The last tile, and the last node at each depth, are padded with +infinity and NO_ID. The nodes
 * after that one at its depth are never read.
 *
 * The boxes of a rotated tree enclose the points' projections on a few principal axes. Its tiles
 * hold the original coordinates, like any other's, and its nodes above the leaves have plain boxes
 * as well. */

#define TILE 32U
#define TILE_BITS 5U
#define LEAF 1024U
#define MAX_LEVELS 6 /* for 2^32 points */
#define NO_ID 0xffffffffU

/* The key of two points is one of these norms, of the gaps between their coordinates. */
enum norm {
    NORM_SQUARES, /* their sum */
    NORM_SUM,
    NORM_LARGEST,
    NORM_DOT, /* no norm, and only for a flat index: the ordinal of minus the inner product */
    NORMS,
};

/* A rotated tree splits too few times to make use of more axes. */
#define MAX_AXES 12

/* How much rounding can add to the key of a rotated box, for a query with that key to the centre.
 * docs/exactness.md derives it. */
#define MARGIN_FACTOR(dimensions, epsilon) (((dimensions) + 3) * 128 * (epsilon))
#define MARGIN(key, dimensions, epsilon, smallest)                                     \
    (MARGIN_FACTOR(dimensions, epsilon) * MARGIN_FACTOR(dimensions, epsilon) * (key) + \
     ((dimensions) + MAX_AXES) * 2 * (smallest))

/* ---- A batch ---- */

/* One request's run of a batch's queries. Groups are in order, and each ends at the next. */
struct query_group {
    /* The bits of the largest key to accept; finite. For a match, the most bytes that scoring one
     * posting block reads for one query. */
    uint64_t max_key;
    uint32_t first_query;
    uint32_t first_result; /* each query has k results, padded with NO_ID */
    uint32_t k;
    uint32_t first_excluded; /* in a self-join, the first query's own id; else NO_ID */
};

/* The points that one query wants: from one (key, id) to another, inclusive, in the order of
 * neighbours. The range is empty if the last comes before the first. */
struct key_range {
    uint64_t last_key, first_key; /* as bits, and finite; the flush's filter reads the first word */
    uint32_t last_id, first_id;
    uint32_t excluded_id; /* an id to leave out, or NO_ID */
    /* The query's own results. When pairs are counted, they are its group's edges and their totals,
     * and the range reaches to the last edge. */
    uint32_t first_result, results;
    uint32_t end_item; /* of a match, whose items start where the previous query's end */
};

/* A batch comes in one buffer, [queries][groups], and goes back in one, [header][keys][ids],
 * because each copy costs a small batch as much as its search. */
struct batch_header {
    uint32_t unfinished; /* how many k-NN walks stopped early */
    uint32_t extensions; /* that those walks have asked for: see struct walk_limits */
};

/* What kernels count for the host, from zero. The two that every query adds to are a cache line
 * apart. In a flush, the sizes of the leaves' buffers follow, [stripe][leaf]. */
struct round_counters {
    uint32_t claimed; /* pairs, with those that were refused */
    uint32_t padding[31];
    uint32_t unfinished; /* queries or work items that need another round, pass or chunk */
    uint32_t placed;     /* pairs */
    uint32_t jobs;
    uint32_t unrefined;                   /* k-NN queries that stopped before their last pair */
    uint32_t candidates, candidate_tiles; /* pairs that passed the filter, and their tiles */
    uint32_t overflow; /* a flat scan's candidates for its unfinished queries, in PANELs */
    uint32_t more_padding[25];
};

/* A limit on reads that no query reaches. */
#define NO_BUDGET 0xffffffffU

/* The three builds of the kernels that search a tree. */
enum backend {
    BACKEND_PTX,      /* 32 lanes to a query, by NVIDIA's warp instructions */
    BACKEND_PORTABLE, /* the same kernels, through local memory */
    BACKEND_VECTOR,   /* a work-item to a query, with vector types; for CPUs */
    BACKENDS,
};

/* What the kernels report of a query when asked to, so that tests can tell which of them ran. */
struct trace {
    uint32_t backend;
    uint32_t k_class;  /* the largest k that the kernel was compiled for, or a counter's bits */
    uint32_t position; /* in the order of work */
    uint32_t tiles;    /* that were read; a k-NN walk counts its nodes too */
    uint32_t leaves;   /* that were flushed against the query */
    uint32_t passed;   /* the filter: groups of 8 in a flush, and points in a flat scan */
    uint32_t passes;   /* its work items, or a histogram's passes with bins in local memory */
    uint32_t spills;   /* a histogram's passes with too many bins for that */
};

/* ---- Conversions ---- */

/* Rows as a client gives them. */
struct row_format {
    uint32_t metric;
    uint32_t type, rounding; /* the rows' own type, and the one that they are rounded to */
};

/* The arrays of a reply. Without counts, it has only each query's k-th distance and key. */
enum reply_array {
    REPLY_COUNTS,
    REPLY_IDS,
    REPLY_LABELS,
    REPLY_DISTANCES,
    REPLY_KEYS,
    REPLY_ARRAYS,
};

#define NO_ARRAY 0xffffffffU
struct reply_format {
    uint64_t half_turn; /* as the bits of a float64 */
    uint32_t metric;
    uint32_t starts[REPLY_ARRAYS]; /* in bytes, or NO_ARRAY */
};

struct conversion_outcome {
    uint32_t first_invalid; /* of its rows, or NO_ID */
    uint32_t neighbours;    /* in its reply, if that has counts */
};

/* ---- k-NN ---- */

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

enum walk_start {
    START_AFRESH,
    START_FROM_RESULTS, /* which hold the best of other chunks */
    START_FROM_STATE,   /* and from the results; only the vector backend can */
};

/* The saved state of a walk that stopped. All leaves are done but those under its open boxes. */
struct knn_state {
    uint64_t bound; /* the bits of the k-th key; the flush's filter reads this first word */
    /* For each node from the root down to a leaf's parent, a bit for each open box. In the leaf's
     * place is the number of that parent. */
    uint32_t stack[MAX_LEVELS];
    uint32_t first_pair, pairs; /* of this round, that are still to be refined */
};

/* The most pairs of one query in one round, and how that quota grows from round to round. */
#define MAX_QUOTA 1024U
#define QUOTA_GROWTH 4U
/* The most nodes that a query reads to fill its quota. */
#define NODES_FOR(quota) (TILE + (quota) / 8)

/* ---- Range traversals ---- */

/* The saved state of a work item that stopped, at a node that it has yet to finish. */
struct range_state {
    uint32_t work_item;
    uint32_t first_tile, depth; /* of that node */
    uint32_t stack[MAX_LEVELS]; /* the boxes still to visit, in each node down to that one */
};

/* A radix select of the last point that a query has room for. Each pass makes a histogram of the
 * range that is left, and keeps one bin. */
#define RADIX_BITS 8
#define RADIX_BINS (1U << RADIX_BITS)
struct select_state {
    struct key_range left; /* with the `results` that are still to come from it, or 0 when done */
    uint32_t shift;        /* the bits of a bin's width */
    /* While passes read only a nearby subtree: the high bits of its leaves' numbers. */
    uint32_t subtree, subtree_mask;
    uint32_t padding;
};

/* ---- Builds ---- */

/* A subgroup moves a share of a segment's points. A work-group counts the keys of a block, or of a
 * whole segment if that has a counter for both sides of each share. */
#define SPLIT_SHARE 256U
#define SPLIT_BLOCK_BITS 12U
#define SMALL_SEGMENT_BITS 15U

/* The radix select of a segment's median. In the end, the points with a smaller key go left, and so
 * do the first `ties` with this one. */
struct split {
    uint64_t median; /* an ordinal */
    uint32_t ties, axis;
    uint32_t bins[RADIX_BINS];
};

/* ---- The flush ---- */

/* A query that waits at a leaf. */
struct __attribute__((aligned(16))) pair {
    uint32_t leaf;
    uint32_t counter, place; /* which stripe of the leaf's buffer it is in, and where in that */
    uint32_t row;
};

/* The most counters that share the size of one buffer. */
#define MAX_STRIPES 8U

/* A job of the filter is a leaf and up to this many of the queries in its buffer. */
#define JOB_SIZE 64U
#define JOB_BITS 7U /* for a count of 1 to JOB_SIZE */

/* The filter tests points in groups of 8, a quarter of a tile. A pair's candidate mask has a word
 * for each quarter, in which bit 31 - t says that this quarter of tile t may hold a neighbour. */
#define GROUP8 8U
#define QUARTERS (TILE / GROUP8)
#define FIRST_TILE 0x80000000U
#define TILES_IN_MASK(mask) ((mask).x | (mask).y | (mask).z | (mask).w)

/* The float16 copy of a point has two columns more, and is filled up to whole matrix steps. */
#define F16_STEPS(dimensions) (((dimensions) + 2 + 7) / 8)

/* ---- Flat indexes ----
 *
 * Their points lie row after row, without padding. A device adds an int8 copy, which is filled up
 * to whole panels of rows and whole steps of columns. */

#define PANEL 256U
#define CODE_STEP 32U
#define CODE_COLUMNS(dimensions) (((dimensions) + CODE_STEP - 1) & ~(CODE_STEP - 1))

/* A centre has a coordinate for each dimension, then a power of two that brings the typical point
 * near 1, and then its reciprocal. */
#define CENTRE_SIZE(dimensions) ((dimensions) + 2)

/* The most queries that are scanned together, and a multiple of what any filter takes at once. */
#define MAX_SCANNED 4096U
#define FILTER_QUERIES 64U

/* The most candidates of one query, which one work-group selects from. */
#define MAX_CAPACITY (1U << 18)

/* Without the filter, a work-group gives exact keys to so many points, for so many queries. */
#define KEYS_SHARE 128U
#define UNFILTERED_QUERIES 8U

/* A pair's score is the sum of three of the point's terms, each times the query's weight: see
 * kernels/flat/margin.h. */
struct __attribute__((aligned(16))) point_terms {
    float scale, error, own;
    float length; /* which has no weight */
};

struct __attribute__((aligned(16))) query_test {
    float product_weight, error_weight, own_weight;
    float limit; /* on the score of a point within the bound */
};

/* A query while it is scanned. */
struct flat_query {
    struct key_range range; /* which ends earlier as its k nearest are found */
    uint64_t offset, slack; /* as bits: see kernels/flat/margin.h */
    float scale, error, length;
    uint32_t row;
    uint32_t candidates; /* so far, with those that had no room */
    uint32_t peak;       /* the most of any earlier round */
};

/* A query that had no room for its candidates, and the key that its scan came down to. */
struct flat_retry {
    uint64_t last_key;
    uint32_t row, padding;
};

/* ---- Chunks ---- */

/* Which queries search a chunk, in one pass over a tree that is cut into chunks. */
enum chunk_rule {
    CHUNK_NEAREST,      /* those that are nearer to it than to any other */
    CHUNK_WITHIN_BOUND, /* of the rest, those whose k-th best so far reaches it */
    CHUNK_IN_KEY_RANGE, /* those whose key range does */
    CHUNK_IN_SELECTION, /* those for which the range that a radix select has left does */
};

#define MAX_CHUNKS 4096U
#define NO_CHUNK 0xffffffffU

/* ---- Histograms of columns ---- */

/* A query for histograms of some columns, over the points that pass its filters. In the input it is
 * followed by its bin specs, and those by its filters. */
struct histogram_query {
    uint32_t bin_specs, filters;
};

/* One column's bins. Each result has an edge, as an ordinal, and a total: see lib/bins.h. The first
 * is what lies below the bins, and the last what lies above them. */
#define BIN_BELOW 0U
#define FIRST_BIN 1U
#define SPARE_RESULTS 2U
struct bin_spec {
    /* As bits, or all 0 if the bins are uneven. A value's place is (x - origin) * scale, and on any
     * device that of each finite edge is within `error_bound` of its number. */
    uint64_t origin, scale, error_bound;
    uint32_t column, results;
};

/* The most bins of all a query's columns. */
#define MAX_BINS (1 << 18)

/* Passes the values of a column from one ordinal to before another. */
struct range_filter {
    uint64_t low, high;
    uint32_t column, padding;
};

/* A column with too many bins for local memory caches some pages of them there. */
#define PAGE_BINS 512U
#define PAGES ((MAX_BINS + SPARE_RESULTS + PAGE_BINS - 1) / PAGE_BINS)
#define PAGE_SAMPLES 256U
#define CACHED_PAGE_SIZE (4UL * (PAGE_BINS + 1))
#define BIN_CACHE_OVERHEAD (4 * PAGES + 2 * PAGE_SAMPLES + 32)

/* A work-item counts a strip of this many points at a time. */
#define STRIP 16U
#define STRIPS(tiles) (((tiles) + 3) / 4 * (4 * TILE / STRIP))

/* ---- Matches ---- */

/* An inverted index is cut into posting blocks of so many rows, each with its own keywords:
 *
 *   directory  [block][column], and then the end: where the column's keywords start
 *   values     [keyword]: int64, distinct and ascending within a column
 *   starts     [keyword], and then the end: where its postings start
 *   postings   uint16: a row of the block that has the keyword
 *   priors     [posting]: the position after its row's previous posting, or 0
 *
 * So the postings of any range of values lie together. A row scores at the first of them, whose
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

#endif
