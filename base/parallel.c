#include "base/parallel.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/pool.h"

struct share {
    struct job job;
    const struct parallel_loop *loop;
    size_t first, end;
    bool ok;
    struct error error;
};

static bool take_step(const struct parallel_loop *loop, size_t number, void *scratch,
                      struct error *error)
{
    if (loop->cancel != NULL && atomic_load_explicit(loop->cancel, memory_order_relaxed))
        return FAIL(error, ERROR_CANCELLED, "the work was cancelled");
    return loop->step(loop->context, number, scratch, error);
}

static void run_share(struct job *job)
{
    struct share *share = CONTAINER_OF(job, struct share, job);
    void *scratch = malloc(share->loop->scratch_size);
    bool ok = scratch != NULL || error_no_memory(&share->error);
    for (size_t number = share->first; ok && number < share->end; number++)
        ok = take_step(share->loop, number, scratch, &share->error);
    free(scratch);
    share->ok = ok;
}

bool parallel_for(const struct parallel_loop *loop, unsigned threads, struct error *error)
{
    size_t count = MAX(MIN(threads, loop->steps), 1);
    struct share *shares = calloc(count, sizeof *shares);
    if (shares == NULL)
        return error_no_memory(error);

    /* Without a pool, it is only slower. */
    struct pool *pool = count > 1 ? pool_create((unsigned)count) : NULL;
    for (size_t i = 0; i < count; i++) {
        shares[i] = (struct share){.job.run = run_share,
                                   .loop = loop,
                                   .first = loop->steps * i / count,
                                   .end = loop->steps * (i + 1) / count};
        if (pool != NULL)
            pool_submit(pool, &shares[i].job);
        else
            run_share(&shares[i].job);
    }
    pool_finish(pool);

    size_t good = 0;
    while (good < count && shares[good].ok)
        good++;
    if (good < count)
        *error = shares[good].error;
    free(shares);
    return good == count;
}
