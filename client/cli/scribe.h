/* Writes results in the background: filling a file takes as long as receiving what goes in it. */
#ifndef CLIENT_CLI_SCRIBE_H
#define CLIENT_CLI_SCRIBE_H

#include <pthread.h>

#include "client/cli/results.h"

#define WRITER_BACKLOG 4

struct async_writer {
    struct results *results;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    const struct answers *backlog[WRITER_BACKLOG];
    size_t given, written;
    bool closed, failed;
};

/* If it succeeds, the results are the writer's until it is closed. Failures are reported. */
bool async_writer_open(struct async_writer *writer, struct results *results);

/* Waits for room. The answers are borrowed until WRITER_BACKLOG more have been given. Returns false
 * once a write has failed. */
bool async_writer_submit(struct async_writer *writer, const struct answers *answers);

/* Waits for the backlog, and returns whether everything was written. */
bool async_writer_close(struct async_writer *writer);

#endif
