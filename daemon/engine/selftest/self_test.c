#include <stdio.h>

#include "daemon/engine/compile.h"
#include "daemon/engine/selftest/test_case.h"

#define SEED 7411

struct outcomes {
    unsigned passed, failed, skipped;
};

static void record(struct outcomes *outcomes, bool passed, const struct error *error)
{
    if (passed) {
        outcomes->passed++;
    } else {
        printf("FAILED: %s\n", error->message);
        outcomes->failed++;
    }
}

bool self_test(struct device *device, enum backend backend, struct error *error)
{
    static const uint32_t ks[] = {1, 10, 32, 100, MAX_KNN_K, 0}, range_ks[] = {10, 2000, 0};
    static const uint32_t bins[] = {20, 40000, 0}, flat_ks[] = {10, 300, 0};
    const struct test_case shapes[] = {
        {.dimensions = 3, .ops = OP_BIT(OP_KNN), .ks = ks},
        {.dimensions = 17, .ops = OP_BIT(OP_KNN), .ks = ks, .rotated = true},
        {.dimensions = 3, .ops = range_ops(), .ks = range_ks},
        {.dimensions = 17, .ops = OP_BIT(OP_RANGE_LIST), .ks = range_ks, .rotated = true},
        {.dimensions = 3,
         .ops = range_ops(),
         .ks = range_ks,
         .metric = METRIC_MANHATTAN,
         .periodic = true},
        {.dimensions = 3, .ops = OP_BIT(OP_HISTOGRAM), .ks = bins},
        {.dimensions = 3,
         .ops = OP_BIT(OP_KNN),
         .ks = ks,
         .chunk_leaves = 4,
         .shares = 2,
         .cache_entries = 2},
        {.dimensions = 3, .ops = OP_BIT(OP_BUILD)},
        {.dimensions = 17,
         .ops = OP_BIT(OP_KNN) | OP_BIT(OP_RANGE_LIST),
         .ks = flat_ks,
         .flat = true},
        {.dimensions = 17,
         .ops = OP_BIT(OP_KNN),
         .ks = flat_ks,
         .flat = true,
         .metric = METRIC_DOT},
    };
    const struct device_info *info = &device->info;
    struct outcomes outcomes = {0};

    printf("comparing the %s walk on %s with a plain scan\n", backend_tuning(backend)->name,
           info->name);
    uint64_t seed = SEED;
    for (enum scalar type = SCALAR_F32; type <= SCALAR_F64; type++) {
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
            struct test_case test = shapes[i];
            test.backend = backend;
            test.type = type;
            test.rows = 40009;
            test.queries = test.ks == range_ks || test.flat ? 2 : 5;
            test.quantised =
                !test.flat && test.dimensions >= backend_tuning(backend)->f16_dimensions;
            for (test.sample = 0; test.sample < (test.flat ? SAMPLES : TREE_SAMPLES);
                 test.sample++) {
                test.seed = seed++;
                bool subnormal = test.sample == SAMPLE_UNDERFLOW || test.sample == SAMPLE_SCALES ||
                                 test.sample == SAMPLE_BRINK;
                if (test.ops == OP_BIT(OP_BUILD) ? !info->gpu || !device_matches_host(info)
                    : test.type == SCALAR_F64    ? !info->has_f64
                                                 : subnormal && !info->has_denormals)
                    outcomes.skipped++;
                else
                    record(&outcomes, test_case_run(device, &test, error), error);
            }
        }
    }
    const struct variant variant = {.backend = backend};
    record(&outcomes, match_op.trial(device, &variant, false, error), error);
    if (info->gpu && device_matches_host(info))
        record(&outcomes, convert_op.trial(device, &variant, false, error), error);
    printf("%u passed, %u failed, %u skipped\n", outcomes.passed, outcomes.failed,
           outcomes.skipped);
    return outcomes.failed == 0 || FAIL(error, ERROR_DEVICE, "%s failed the self-test", info->name);
}
