/* One seeded input, searched on a device and held against a plain scan. The kernel tests and
 * `knnd --self-test` are both tables of these. */
#ifndef DAEMON_CHECK_TRIAL_H
#define DAEMON_CHECK_TRIAL_H

#include "daemon/check/sample.h"
#include "daemon/engine/path.h"

struct trial {
    enum walk walk;
    enum scalar type;
    uint32_t dimensions;
    enum sample sample;
    uint32_t rows;
    uint32_t queries;    /* for each k and each kind of ask */
    const uint32_t *ks;  /* ended by 0; they share one batch */
    double displacement; /* of the queries from the points, along every axis */
    uint64_t seed;
    uint32_t tile_limit; /* if not 0, no query may read more tiles than this */
};

/* Asks, for each k, for plain neighbours, for those within a distance that one of them lies
 * exactly at, and for a self-join. Runs the batch routed and unrouted, compares every result bit
 * for bit, and checks that the intended kernels ran. An error names the trial and its seed. */
bool trial_run(struct device *device, const struct trial *trial, struct error *error);

#endif
