/* Where a query's answers go: CSV, .npy arrays, or both. Failures are reported. */
#ifndef CLIENT_CLI_RESULTS_H
#define CLIENT_CLI_RESULTS_H

#include "client/cli/output.h"
#include "client/cli/search.h"

enum result {
    RESULT_CSV,
    RESULT_IDS,
    RESULT_DISTANCES,
    RESULTS,
};

/* Zeroed is closed. */
struct results {
    struct output outputs[RESULTS];
    bool on_terminal; /* the CSV is */
    uint32_t k;
    knnd_type type;
    uint64_t expected_rows; /* or UNKNOWN */
    uint64_t rows;
    bool begun;
};

/* Writes nothing yet, so that it can fail before any work is done. Close it even then. */
bool results_open(struct results *results, const struct options *options);

/* Comes before the first write. */
bool results_expect(struct results *results, knnd_type type, uint64_t rows);

/* At least once, even without rows. */
bool results_write(struct results *results, const struct answers *answers);

bool results_publish(struct results *results);
void results_close(struct results *results);

#endif
