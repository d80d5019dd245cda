#ifndef DAEMON_ENGINE_SELFTEST_SELF_TEST_H
#define DAEMON_ENGINE_SELFTEST_SELF_TEST_H

#include "daemon/engine/strategy.h"

/* A short form of the kernel tests, for an operator's own device. Reports on standard output, and
 * returns whether every trial passed. */
bool self_test(struct device *device, enum backend backend, struct error *error);

#endif
