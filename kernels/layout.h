/* What the host and the kernels both know. Valid as C and as OpenCL C.
 *
 * A tile is 32 points, stored dimension by dimension, so that 32 lanes read it in whole cache
 * lines. A node is 32 bounding boxes, stored the same way. The boxes of level 0 enclose tiles, and
 * those of each level above enclose the nodes of the one below, up to a single root. Box b of a
 * level encloses tile or node b below it, so there are no pointers. Levels lie one after another,
 * from level 0. A leaf is the 1,024 points under one node of level 0.
 *
 * The last tile, and the last node of each level, are padded with +infinity and NO_ID. */
#ifndef KERNELS_LAYOUT_H
#define KERNELS_LAYOUT_H

#ifdef __OPENCL_VERSION__
typedef uint uint32_t;
typedef ulong uint64_t;
#else
#include <stdint.h>
#endif

#define TILE 32U
#define TILE_BITS 5U
#define MAX_LEVELS 6 /* for 2^32 points */
#define NO_ID 0xffffffffU

#define NODES_AT(level, tiles) ((((tiles)-1) >> TILE_BITS * ((level) + 1)) + 1)

/* What a run of a batch's queries asks for. Asks are in order, and each ends at the next. */
struct ask {
    uint64_t reach; /* the bits of the largest key to accept; finite */
    uint32_t first_query;
    uint32_t first_result; /* each query has k results, padded with NO_ID */
    uint32_t k;
    uint32_t first_own; /* in a self-join, the id that the first query leaves out; else NO_ID */
};

enum walk {
    WALK_PTX,      /* 32 lanes to a query, by NVIDIA's warp instructions */
    WALK_PORTABLE, /* the same walk, through local memory */
    WALK_VECTOR,   /* a work-item to a query, with vector types; for CPUs */
    WALKS,
};

/* What a walk reports of a query when asked to, so that tests can tell which path ran. */
struct trace {
    uint32_t walk;
    uint32_t depth; /* the largest k that the kernel was compiled for */
    uint32_t turn;  /* the query's place in the order of work */
    uint32_t tiles; /* how many it read */
};

#endif
