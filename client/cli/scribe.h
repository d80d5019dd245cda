/* Writes results in the background: filling a file takes as long as receiving what goes in it. */
#ifndef CLIENT_CLI_SCRIBE_H
#define CLIENT_CLI_SCRIBE_H

#include <pthread.h>

#include "client/cli/results.h"

#define SCRIBE_BACKLOG 4

struct scribe {
    struct results *results;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    const struct answers *backlog[SCRIBE_BACKLOG];
    size_t given, written;
    bool closed, failed;
};

/* If it succeeds, the results are the scribe's until it is closed. Failures are reported. */
bool scribe_open(struct scribe *scribe, struct results *results);

/* Waits for room. The answers are borrowed until SCRIBE_BACKLOG more have been given. Returns false
 * once a write has failed. */
bool scribe_give(struct scribe *scribe, const struct answers *answers);

/* Waits for the backlog, and returns whether everything was written. */
bool scribe_close(struct scribe *scribe);

#endif
