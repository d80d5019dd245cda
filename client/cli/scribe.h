/* Writes results in the background: filling a file takes as long as receiving what goes in it. */
#ifndef CLIENT_CLI_SCRIBE_H
#define CLIENT_CLI_SCRIBE_H

#include <pthread.h>

#include "client/cli/results.h"

/* Zero it, then set `results`. */
struct scribe {
    struct results *results;
    const struct answers *answers;
    pthread_t thread;
    bool busy, failed;
};

/* The results and the answers are the scribe's until scribe_wait(), which must come next. */
void scribe_start(struct scribe *scribe, const struct answers *answers);

/* Returns whether all that it was given so far is written. Failures are reported. */
bool scribe_wait(struct scribe *scribe);

#endif
