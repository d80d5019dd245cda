/* A benchmark's own answers: a plain scan of the index's points, streamed from their file. */
#ifndef CLIENT_CLI_BENCH_SCAN_H
#define CLIENT_CLI_BENCH_SCAN_H

#include "client/cli/bench/bench.h"

/* What it is about this index that a scan cannot follow, or NULL. */
const char *scan_obstacle(const struct workload *workload);

/* Answers each sample's query into that sample, which must be newly reset. Failures are
 * reported. */
bool scan_file(const struct workload *workload, const char *path, struct sampled_answer *expected,
               size_t count);

#endif
