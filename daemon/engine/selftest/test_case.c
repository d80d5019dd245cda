#include "daemon/engine/selftest/test_case.h"

#include <inttypes.h>

#include "daemon/engine/selftest/fixture.h"

bool test_case_run(struct device *device, const struct test_case *test, struct error *error)
{
    if (test->matched)
        return matches_agree(device, test, error);
    struct fixture fixture;
    bool ok = fixture_init(&fixture, device, test, error) &&
              (test->charted  ? charts_agree(&fixture, error)
               : test->toured ? tours_agree(&fixture, error)
                              : walks_agree(&fixture, error));
    fixture_clear(&fixture);
    if (!ok)
        error_wrap(error, "%s %s%s%s%s, %s%s, %s, %u x %u %s, seed %" PRIu64,
                   backend_tuning(test->backend)->name,
                   test->charted  ? "charts"
                   : test->toured ? "tours"
                                  : "walk",
                   test->rotated ? ", rotated" : "", test->quantised ? ", halved" : "",
                   test->chunk_leaves > 0 ? ", in chunks" : "", test->periodic ? "periodic " : "",
                   metric_name(test->metric), sample_name(test->sample), test->rows,
                   test->dimensions, scalar_name(test->type), test->seed);
    return ok;
}
