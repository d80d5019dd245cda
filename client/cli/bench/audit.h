/* Checks a sample of the answers that a benchmark timed. Failures are reported. */
#ifndef CLIENT_CLI_BENCH_AUDIT_H
#define CLIENT_CLI_BENCH_AUDIT_H

#include "client/cli/bench/flight.h"

/* Against a plain scan of the index's points, in the file at `path`. If that is NULL, against the
 * server's answer to each query alone. It may change the witnesses' answers. */
bool verify_samples(const struct workload *workload, const struct server *server,
                    struct sampled_answer *timed, size_t count, const char *path);

#endif
