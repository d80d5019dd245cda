#include "client/cli/scribe.h"

#include <string.h>

#include "client/formats/console.h"

static void *work(void *context)
{
    struct async_writer *writer = context;
    pthread_mutex_lock(&writer->lock);
    while (!writer->failed) {
        while (writer->written == writer->given && !writer->closed)
            pthread_cond_wait(&writer->changed, &writer->lock);
        if (writer->written == writer->given)
            break;
        const struct answers *answers = writer->backlog[writer->written % WRITER_BACKLOG];

        pthread_mutex_unlock(&writer->lock);
        bool ok = results_write(writer->results, answers);
        pthread_mutex_lock(&writer->lock);

        writer->failed = !ok;
        writer->written++;
        pthread_cond_signal(&writer->changed);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

bool async_writer_open(struct async_writer *writer, struct results *results)
{
    *writer = (struct async_writer){
        .results = results,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    int failure = pthread_create(&writer->thread, NULL, work, writer);
    return failure == 0 || COMPLAIN("cannot start a thread: %s", strerror(failure));
}

bool async_writer_submit(struct async_writer *writer, const struct answers *answers)
{
    pthread_mutex_lock(&writer->lock);
    while (writer->given - writer->written == WRITER_BACKLOG && !writer->failed)
        pthread_cond_wait(&writer->changed, &writer->lock);
    writer->backlog[writer->given++ % WRITER_BACKLOG] = answers;
    bool ok = !writer->failed;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->changed);
    return ok;
}

bool async_writer_close(struct async_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->closed = true;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->changed);
    pthread_join(writer->thread, NULL);
    return !writer->failed;
}
