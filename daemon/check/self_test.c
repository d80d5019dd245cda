#include "daemon/check/self_test.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/check/trial.h"
#include "daemon/engine/batch.h"

#define SEED 7411

bool self_test(struct device *device, enum walk walk, struct error *error)
{
    static const uint32_t ks[] = {1, 10, 32, 100, MAX_K, 0};
    static const uint32_t dimensions[] = {3, 17};
    const struct device_info *info = &device->info;
    unsigned passed = 0, failed = 0, skipped = 0;

    printf("comparing the %s walk on %s with a plain scan\n", walk_tuning(walk)->name, info->name);
    struct trial trial = {.walk = walk, .rows = 40009, .queries = 5, .ks = ks, .seed = SEED};
    for (trial.type = SCALAR_F32; trial.type <= SCALAR_F64; trial.type++) {
        for (size_t i = 0; i < sizeof dimensions / sizeof *dimensions; i++) {
            trial.dimensions = dimensions[i];
            trial.rotated = trial.dimensions > MAX_AXES;
            trial.halved = trial.dimensions >= walk_tuning(walk)->half_dimensions;
            for (trial.sample = 0; trial.sample < SAMPLES; trial.sample++, trial.seed++) {
                bool subnormal = trial.sample == SAMPLE_UNDERFLOW ||
                                 trial.sample == SAMPLE_SCALES || trial.sample == SAMPLE_BRINK;
                if (trial.type == SCALAR_F64 ? !info->has_f64 : subnormal && !info->has_denormals) {
                    skipped++;
                } else if (trial_run(device, &trial, error)) {
                    passed++;
                } else {
                    printf("FAILED: %s\n", error->message);
                    failed++;
                }
            }
        }
    }
    printf("%u passed, %u failed, %u skipped\n", passed, failed, skipped);
    return failed == 0 || FAIL(error, ERROR_DEVICE, "%s failed the self-test", info->name);
}
