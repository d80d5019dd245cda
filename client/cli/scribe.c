#include "client/cli/scribe.h"

static void *write_down(void *context)
{
    struct scribe *scribe = context;
    scribe->failed = !results_write(scribe->results, scribe->answers);
    return NULL;
}

void scribe_start(struct scribe *scribe, const struct answers *answers)
{
    scribe->answers = answers;
    scribe->busy = pthread_create(&scribe->thread, NULL, write_down, scribe) == 0;
    if (!scribe->busy)
        write_down(scribe);
}

bool scribe_wait(struct scribe *scribe)
{
    if (scribe->busy)
        pthread_join(scribe->thread, NULL);
    scribe->busy = false;
    return !scribe->failed;
}
