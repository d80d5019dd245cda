/* Seeded inputs of the kinds that break searches. */
#ifndef DAEMON_CHECK_SAMPLE_H
#define DAEMON_CHECK_SAMPLE_H

#include "daemon/index/points.h"

enum sample {
    SAMPLE_NOISE,
    SAMPLE_LATTICE,    /* ties everywhere */
    SAMPLE_DUPLICATES, /* a few places, each many times over */
    SAMPLE_SORTED,     /* along a line, in order */
    SAMPLE_OFFSET,     /* far from the origin, apart only in the last bits */
    SAMPLE_UNDERFLOW,  /* keys that are subnormal or round to zero */
    SAMPLE_SCALES,     /* from tiny to the largest coordinate allowed, and rows to skip */
    SAMPLES,
};

const char *sample_name(enum sample sample);

/* Appends rows. Only with `holes` are some of SAMPLE_SCALES's invalid, and skipped. */
bool sample_append(struct points *points, enum sample sample, uint32_t rows, bool holes,
                   uint64_t *random, struct error *error);

#endif
