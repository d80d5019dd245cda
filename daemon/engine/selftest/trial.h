/* A trial is a short test of the very programs that would serve one op on one kind of index. It
 * runs in the daemon, or in a subprocess. */
#ifndef DAEMON_ENGINE_SELFTEST_TRIAL_H
#define DAEMON_ENGINE_SELFTEST_TRIAL_H

#include "daemon/engine/compile.h"

/* An outcome is stored on disk, and is the subprocess's exit status too. */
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

/* Runs the op's trial(), which launches each of the variant's kernels and compiles no others. A
 * warm-up is the least that does so, for a variant that has passed before. Returns OUTCOME_PASSED;
 * OUTCOME_WRONG, which it logs; or with an error, OUTCOME_UNFINISHED if the device failed, else
 * OUTCOME_NONE. */
enum outcome variant_try(struct device *device, const struct variant *variant, bool is_warm_up,
                         struct error *error);

#define TRIAL_SEED 7411

/* For the trial() of an op on a tree: test cases of the variant's shape, with those values of k. */
bool trial_on_tree(struct device *device, const struct variant *variant, bool is_warm_up,
                   const uint32_t *ks, struct error *error);

/* As in "radius lists (f32, 3 dimensions, euclidean)". */
struct variant_name {
    char text[112];
};
struct variant_name variant_name(const struct variant *variant);

/* ---- In a second knnd, which may crash or hang without harm to the daemon ---- */

/* That process's one argument. It is not for users. */
#define SUBPROCESS_ARGUMENT "--trial-subprocess"

/* Waits for the trial, for at most `timeout` unless that is 0. Returns OUTCOME_UNFINISHED if the
 * device failed in the trial or the process was killed, and OUTCOME_NONE if it could not make the
 * trial. */
enum outcome subprocess_try(struct device *device, const struct variant *variant, uint64_t timeout);

/* The main() of that process. */
_Noreturn void subprocess_main(void);

#endif
