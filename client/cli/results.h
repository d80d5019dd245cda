#ifndef CLIENT_CLI_RESULTS_H
#define CLIENT_CLI_RESULTS_H

#include <stdio.h>

#include "client/cli/output.h"
#include "client/cli/search.h"

/* Answers as lines of CSV. Write errors are left for the file to show. */

struct csv_writer {
    FILE *file;
    const struct question *question;
    knnd_dtype type;
    struct buffer text; /* not yet written. It starts with the heading */
    uint64_t rank;      /* that a continued list has reached */
};

/* Writes nothing yet. */
void csv_writer_open(struct csv_writer *csv, FILE *file, const struct search *search);

/* Zeroed is closed. */
void csv_writer_close(struct csv_writer *csv);

/* Of the queries from `first_row` on. Pair counts get only their heading. */
void csv_writer_write(struct csv_writer *csv, const struct answers *answers, uint64_t first_row);

/* `kept`, which may be NULL, has the queries from `first_row` on. */
void csv_writer_write_lists(struct csv_writer *csv, const knnd_lists *lists,
                            const struct passthrough *kept, uint64_t first_row);

/* Where a search's answers go: CSV, .npy arrays, or both. Failures are reported. */

enum result {
    RESULT_CSV,
    RESULT_IDS,
    RESULT_DISTANCES,
    RESULTS,
};

/* Zeroed is closed. */
struct results {
    struct output outputs[RESULTS];
    struct csv_writer csv;
    bool on_terminal; /* the CSV is */
    const struct question *question;
    knnd_dtype type;
    uint64_t expected_rows; /* or UNKNOWN */
    uint64_t rows;
    bool begun;
    uint64_t *tallies; /* of the pairs so far */
};

/* Writes nothing yet, so that it can fail before any work is done. Close it even then. */
bool results_open(struct results *results, const struct options *options);

/* Comes before the first write. */
bool results_expect(struct results *results, const struct search *search);

/* At least once, even without rows. */
bool results_write(struct results *results, const struct answers *answers);

/* Lists come first, piece by piece, and then their rows go to results_write() like any others. */
bool results_write_lists(struct results *results, const knnd_lists *lists,
                         const struct passthrough *kept);

bool results_publish(struct results *results);
void results_close(struct results *results);

#endif
