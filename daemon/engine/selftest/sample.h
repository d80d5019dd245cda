/* Seeded inputs of the kinds that break searches. */
#ifndef DAEMON_ENGINE_SELFTEST_SAMPLE_H
#define DAEMON_ENGINE_SELFTEST_SAMPLE_H

#include "daemon/index/points.h"

enum sample {
    SAMPLE_NOISE,
    SAMPLE_LATTICE,    /* ties everywhere */
    SAMPLE_DUPLICATES, /* a few places, each many times over */
    SAMPLE_SORTED,     /* along a line, in order */
    SAMPLE_OFFSET,     /* far from the origin, apart only in the last bits */
    SAMPLE_UNDERFLOW,  /* keys that are subnormal or round to zero */
    SAMPLE_SCALES,     /* from tiny to the largest coordinate allowed, and rows to skip */
    SAMPLE_OUTLIERS,   /* now and then a point far beyond float16's range from its neighbours */
    SAMPLE_COLUMNS,    /* each column on a scale of its own */
    SAMPLE_SHEET,      /* thin, and tilted against every column */
    SAMPLE_SHELL,      /* points around the queries, all at the same distance but for rounding */
    SAMPLE_BRINK,      /* one place, and queries whose rotated key to it is 0, give or take */
    SAMPLE_SPIKES,     /* a few columns far larger than the rest */
    SAMPLE_CLUMPS,     /* a few places, each with thousands of points that int8 cannot tell apart */
    SAMPLE_LENGTHS,    /* rows whose lengths vary by a factor of a million */
    SAMPLE_HALVES,     /* rows that int8 rounds by half a step, all the same way */
    SAMPLES,
};

/* So many are for any index. The rest aim at the int8 filter. */
#define TREE_SAMPLES SAMPLE_SPIKES

const char *sample_name(enum sample sample);

/* Appends an index's points, or else queries. Only points, and cosine's zero vectors, are ever
 * invalid, and skipped. */
bool sample_append(struct points *points, enum sample sample, uint32_t rows, bool for_index,
                   uint64_t *random, struct error *error);

#endif
