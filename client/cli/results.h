/* Writes a search's answers as CSV, as .npy arrays, or both. Failures are reported. */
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

struct results {
    struct output_file outputs[RESULTS];
    struct buffer csv; /* not yet written. It starts with the header */
    uint64_t rank;     /* the next, in a list that continues in the next piece */
    bool on_terminal;  /* the CSV goes to a terminal */
    const struct question *question;
    knnd_dtype type;
    uint64_t expected_rows; /* or UNKNOWN */
    uint64_t rows;
    bool begun;
    uint64_t *tallies; /* of the pairs so far */
};

/* Opens the outputs, so that a bad path fails before any work is done. Close them even then. */
bool results_open(struct results *results, const struct options *options);

/* Takes the types and the number of rows from the search, before the first write. */
bool results_expect(struct results *results, const struct search_job *search);

/* Must be called at least once, even without rows, for the headers. */
bool results_write(struct results *results, const struct answers *answers);

/* Writes a piece of a batch's lists. The batch still goes to results_write() after its last piece.
 */
bool results_write_lists(struct results *results, const knnd_lists *lists,
                         const struct text_rows *kept);

bool results_publish(struct results *results);
void results_close(struct results *results);

#endif
