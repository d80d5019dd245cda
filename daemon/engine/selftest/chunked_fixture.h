/* A trial's tree in chunks. Its stops are all on one device, but share no memory there. */
#ifndef DAEMON_ENGINE_SELFTEST_CHUNKED_FIXTURE_H
#define DAEMON_ENGINE_SELFTEST_CHUNKED_FIXTURE_H

#include "daemon/engine/run.h"
#include "daemon/engine/selftest/test_case.h"
#include "daemon/engine/slot.h"
#include "daemon/index/kdtree/tree.h"

/* It borrows everything. */
struct circuit *circuit_create(struct device *device, const struct test_case *test,
                               const struct tree *tree, const struct strategy *strategy,
                               struct error *error);

/* NULL is ignored. */
void circuit_destroy(struct circuit *circuit);

/* Gives a slot to each stop but the first, which has the batch's own. */
bool circuit_make_room(struct circuit *circuit, const struct slot_plan *plan, struct error *error);

bool circuit_equip(struct circuit *circuit, const struct op *op, struct error *error);

bool circuit_search(struct circuit *circuit, struct slot *slot, struct batch_run *run,
                    struct error *error);

#endif
