/* A short trial of the very programs that would serve one errand on one kind of index. */
#ifndef DAEMON_CHECK_VARIANT_H
#define DAEMON_CHECK_VARIANT_H

#include "daemon/engine/toolkit.h"

/* These are stored, and are exit statuses too. */
enum outcome {
    OUTCOME_NONE,       /* it was not tried, or an error cut it short */
    OUTCOME_UNFINISHED, /* it is under way, or its process or device ended meanwhile */
    OUTCOME_PASSED,
    OUTCOME_WRONG,
    OUTCOME_CRASHED,
    OUTCOME_HUNG,
    OUTCOMES,
};

/* Launches each of its kernels, and compiles no others. Returns OUTCOME_PASSED; OUTCOME_WRONG,
 * which it logs; or with an error, OUTCOME_UNFINISHED if the device failed, else OUTCOME_NONE. */
enum outcome variant_try(struct device *device, const struct variant *variant, struct error *error);

/* The smallest trial that launches each kernel, for a variant that has passed in another process.
 */
bool variant_warm_up(struct device *device, const struct variant *variant, struct error *error);

/* As in "radius lists (f32, 3 dimensions, euclidean)". */
struct variant_name {
    char text[112];
};
struct variant_name variant_name(const struct variant *variant);

#endif
