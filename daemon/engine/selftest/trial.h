/* A short trial of the very programs that would serve one op on one kind of index. */
#ifndef DAEMON_ENGINE_SELFTEST_TRIAL_H
#define DAEMON_ENGINE_SELFTEST_TRIAL_H

#include "daemon/engine/compile.h"

/* These are stored, and are exit statuses too. */
enum outcome {
    OUTCOME_NONE,       /* it was not tried, or an error cut it short */
    OUTCOME_UNFINISHED, /* it is under way, or its process or device ended meanwhile */
    OUTCOME_PASSED,
    OUTCOME_WRONG,
    OUTCOME_CRASHED,
    OUTCOME_HUNG,
    OUTCOME_ABORTED, /* by the driver, which does that for the host's troubles too */
    OUTCOMES,
};

enum variant_run {
    VARIANT_TRIAL,
    VARIANT_WARM_UP, /* the least that launches each kernel, for one that has passed before */
};

/* Launches each of its kernels, and compiles no others. Returns OUTCOME_PASSED; OUTCOME_WRONG,
 * which it logs; or with an error, OUTCOME_UNFINISHED if the device failed, else OUTCOME_NONE. */
enum outcome variant_try(struct device *device, const struct variant *variant, enum variant_run run,
                         struct error *error);

/* As in "radius lists (f32, 3 dimensions, euclidean)". */
struct variant_name {
    char text[112];
};
struct variant_name variant_name(const struct variant *variant);

#endif
