#include "daemon/engine/selftest/test_case.h"

#include <inttypes.h>

#include "daemon/engine/selftest/fixture.h"

bool test_case_run(struct device *device, const struct test_case *trial, struct error *error)
{
    if (trial->matched)
        return matches_agree(device, trial, error);
    struct stage stage;
    bool ok =
        stage_init(&stage, device, trial, error) && (trial->charted  ? charts_agree(&stage, error)
                                                     : trial->toured ? tours_agree(&stage, error)
                                                                     : walks_agree(&stage, error));
    stage_clear(&stage);
    if (!ok)
        error_wrap(error, "%s %s%s%s%s, %s%s, %s, %u x %u %s, seed %" PRIu64,
                   backend_tuning(trial->walk)->name,
                   trial->charted  ? "charts"
                   : trial->toured ? "tours"
                                   : "walk",
                   trial->rotated ? ", rotated" : "", trial->halved ? ", halved" : "",
                   trial->chunk_leaves > 0 ? ", in chunks" : "", trial->periodic ? "periodic " : "",
                   metric_name(trial->metric), sample_name(trial->sample), trial->rows,
                   trial->dimensions, scalar_name(trial->type), trial->seed);
    return ok;
}
