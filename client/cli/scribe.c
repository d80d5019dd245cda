#include "client/cli/scribe.h"

#include <string.h>

#include "client/formats/console.h"

static void *work(void *context)
{
    struct scribe *scribe = context;
    pthread_mutex_lock(&scribe->lock);
    while (!scribe->failed) {
        while (scribe->written == scribe->given && !scribe->closed)
            pthread_cond_wait(&scribe->changed, &scribe->lock);
        if (scribe->written == scribe->given)
            break;
        const struct answers *answers = scribe->backlog[scribe->written % SCRIBE_BACKLOG];

        pthread_mutex_unlock(&scribe->lock);
        bool ok = results_write(scribe->results, answers);
        pthread_mutex_lock(&scribe->lock);

        scribe->failed = !ok;
        scribe->written++;
        pthread_cond_signal(&scribe->changed);
    }
    pthread_mutex_unlock(&scribe->lock);
    return NULL;
}

bool scribe_open(struct scribe *scribe, struct results *results)
{
    *scribe = (struct scribe){
        .results = results,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    int failure = pthread_create(&scribe->thread, NULL, work, scribe);
    return failure == 0 || COMPLAIN("cannot start a thread: %s", strerror(failure));
}

bool scribe_give(struct scribe *scribe, const struct answers *answers)
{
    pthread_mutex_lock(&scribe->lock);
    while (scribe->given - scribe->written == SCRIBE_BACKLOG && !scribe->failed)
        pthread_cond_wait(&scribe->changed, &scribe->lock);
    scribe->backlog[scribe->given++ % SCRIBE_BACKLOG] = answers;
    bool ok = !scribe->failed;
    pthread_mutex_unlock(&scribe->lock);
    pthread_cond_signal(&scribe->changed);
    return ok;
}

bool scribe_close(struct scribe *scribe)
{
    pthread_mutex_lock(&scribe->lock);
    scribe->closed = true;
    pthread_mutex_unlock(&scribe->lock);
    pthread_cond_signal(&scribe->changed);
    pthread_join(scribe->thread, NULL);
    return !scribe->failed;
}
