/* Checks a sample of the answers that a benchmark timed. Failures are reported. */
#ifndef CLIENT_CLI_BENCH_AUDIT_H
#define CLIENT_CLI_BENCH_AUDIT_H

#include "client/cli/bench/traffic.h"

/* Against a plain scan of the index's points, streamed from this file. */
bool audit_by_scan(const struct workload *workload, const struct witnesses *witnesses,
                   const char *path);

/* Against the server's answer to each query alone: all that can be done without the points. */
bool audit_by_asking(const struct workload *workload, const struct witnesses *witnesses,
                     const struct server *server);

#endif
