#include "base/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list jobs;
    unsigned running;
    bool finishing;
    unsigned thread_count;
    pthread_t threads[];
};

static void *work(void *context)
{
    struct pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    for (;;) {
        if (!list_empty(&pool->jobs)) {
            struct job *job = CONTAINER_OF(pool->jobs.next, struct job, link);
            list_remove(&job->link);
            pool->running++;
            pthread_mutex_unlock(&pool->lock);
            job->run(job);
            pthread_mutex_lock(&pool->lock);
            pool->running--;
        } else if (pool->finishing && pool->running == 0) {
            break;
        } else {
            pthread_cond_wait(&pool->changed, &pool->lock);
        }
    }
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct pool *pool_create(unsigned threads)
{
    struct pool *pool = malloc(sizeof *pool + threads * sizeof(pthread_t));
    if (pool == NULL)
        return NULL;
    *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    list_init(&pool->jobs);
    for (; pool->thread_count < threads; pool->thread_count++) {
        if (pthread_create(&pool->threads[pool->thread_count], NULL, work, pool) != 0) {
            pool_finish(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_submit(struct pool *pool, struct job *job)
{
    pthread_mutex_lock(&pool->lock);
    list_append(&pool->jobs, &job->link);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->changed);
}

void pool_finish(struct pool *pool)
{
    if (pool == NULL)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->finishing = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}

/* ---- Parallel loops ---- */

struct loop_slice {
    struct job job;
    const struct parallel_loop *loop;
    size_t first, end;
    bool ok;
    struct error error;
};

static void run_slice(struct job *job)
{
    struct loop_slice *slice = CONTAINER_OF(job, struct loop_slice, job);
    const struct parallel_loop *loop = slice->loop;
    void *scratch = malloc(loop->scratch_size);
    bool ok = scratch != NULL || error_no_memory(&slice->error);
    for (size_t number = slice->first; ok && number < slice->end; number++)
        ok = is_cancelled(loop->cancel)
                 ? FAIL(&slice->error, ERROR_CANCELLED, "the work was cancelled")
                 : loop->step(loop->context, number, scratch, &slice->error);
    free(scratch);
    slice->ok = ok;
}

bool parallel_for(const struct parallel_loop *loop, unsigned threads, struct error *error)
{
    size_t count = MAX(MIN(threads, loop->steps), 1);
    struct loop_slice *slices = calloc(count, sizeof *slices);
    if (slices == NULL)
        return error_no_memory(error);

    /* Without a pool, the loop is only slower. */
    struct pool *pool = count > 1 ? pool_create((unsigned)count) : NULL;
    for (size_t i = 0; i < count; i++) {
        slices[i] = (struct loop_slice){.job.run = run_slice,
                                        .loop = loop,
                                        .first = loop->steps * i / count,
                                        .end = loop->steps * (i + 1) / count};
        if (pool != NULL)
            pool_submit(pool, &slices[i].job);
        else
            run_slice(&slices[i].job);
    }
    pool_finish(pool);

    size_t good = 0;
    while (good < count && slices[good].ok)
        good++;
    if (good < count)
        *error = slices[good].error;
    free(slices);
    return good == count;
}
