/* Compares a device's conversions with the host's, bit for bit. No search comes between them: the
 * results are made up. */
#ifndef DAEMON_ENGINE_SELFTEST_CONVERT_TEST_H
#define DAEMON_ENGINE_SELFTEST_CONVERT_TEST_H

#include "daemon/engine/selftest/fixture.h"

/* The test case must have no other op, a point, and at least 5 queries. */
bool convert_test_run(struct fixture *fixture, struct error *error);

#endif
