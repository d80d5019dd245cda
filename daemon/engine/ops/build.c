/* OP_BUILD: a k-d tree from its points. It has no batches, and is an op so that its kernels are
 * compiled, tried and tested like the rest. residency/builder.c launches them. */
#include <string.h>

#include "daemon/engine/residency/builder.h"
#include "daemon/engine/selftest/fixture.h"
#include "daemon/engine/selftest/trial.h"

static bool compare(const struct tree *built, const struct tree *expected, struct error *error)
{
    for (enum tree_part part = 0; part < TREE_PARTS; part++) {
        size_t size = expected->shape.part_size[part];
        if (size > 0 && memcmp(built->parts[part], expected->parts[part], size) != 0)
            return FAIL(error, ERROR_WRONG_ANSWER, "array %d is not that of the host's tree", part);
    }
    return memcmp(built->positions, expected->positions, expected->rows * sizeof(uint32_t)) == 0 ||
           FAIL(error, ERROR_WRONG_ANSWER, "the positions are not those of the host's tree");
}

static bool test_against_host(struct fixture *fixture, struct error *error)
{
    if (!fixture_build_tree(fixture, error))
        return false;
    const struct target target = {fixture->device, &fixture->strategy, NULL};
    struct device_tree *built = builder_finish(
        builder_create(target, &fixture->points, fixture->test->rotated, NULL, error));
    struct tree *fetched = built != NULL ? device_tree_fetch(built, NULL, error) : NULL;
    bool ok = fetched != NULL && compare(fetched, fixture->data.tree, error);
    tree_destroy(fetched);
    device_tree_destroy(built);
    return ok;
}

static bool trial(struct device *device, const struct variant *variant, bool is_warm_up,
                  struct error *error)
{
    return trial_on_tree(device, variant, is_warm_up, NULL, error);
}

const struct op build_op = {
    .id = OP_BUILD,
    .name = "builds",
    .compile = builder_compile,
    .test = test_against_host,
    .trial = trial,
};
