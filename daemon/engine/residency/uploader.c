#include "daemon/engine/residency/uploader.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/resources.h"

#define COPYING "taking in a chunk"
#define MOST_WORKERS 8
#define CORES_PER_WORKER 3
#define STAGING_SIZE ((size_t)2 << 20)
#define CACHE_LINE 64
#define READ_AHEAD 4096

struct copy_worker {
    struct job job;
    struct uploader *uploader;
    struct staging {
        cl_mem pinned;
        void *bytes;
        cl_event read; /* ends once the device has them; or NULL */
    } staging[2];
    unsigned turn;
    cl_int status;
};

struct uploader {
    struct device *device;
    _Atomic uint64_t *copied;
    cl_command_queue queue;
    struct pool *jobs, *workers_pool;
    unsigned worker_count;
    struct copy_worker workers[MOST_WORKERS];

    /* The chunk in hand. */
    const struct chunk *chunk;
    const struct device_tree *entry;
    atomic_size_t next_block;
    pthread_mutex_t lock;
    pthread_cond_t done;
    unsigned working;
};

/* ---- A worker ---- */

/* The chunk's nth block of STAGING_SIZE, or an empty one after the last. */
static struct byte_range block_of(const struct chunk *chunk, size_t nth)
{
    for (unsigned i = 0; i < chunk->byte_range_count; i++) {
        struct byte_range all = chunk->byte_ranges[i];
        size_t done = nth * STAGING_SIZE;
        if (done < all.size)
            return (struct byte_range){all.part, all.offset + done,
                                       MIN(all.size - done, STAGING_SIZE),
                                       (const char *)all.bytes + done};
        nth -= howmany(all.size, STAGING_SIZE);
    }
    return (struct byte_range){0};
}

/* Only the device reads a staging buffer. Writing past the cache is half as fast again as
 * memcpy(). */
static void fill_staging(char *staging, const char *bytes, size_t size)
{
    size_t done = 0;
#ifdef __SSE2__
    for (; done + CACHE_LINE <= size; done += CACHE_LINE) {
        __builtin_prefetch(bytes + MIN(done + READ_AHEAD, size));
        for (size_t at = done; at < done + CACHE_LINE; at += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(staging + at),
                             _mm_loadu_si128((const __m128i *)(bytes + at)));
    }
    _mm_sfence();
#endif
    memcpy(staging + done, bytes + done, size - done);
}

static cl_int await_staging(struct staging *staging)
{
    if (staging->read == NULL)
        return CL_SUCCESS;
    cl_int status = clWaitForEvents(1, &staging->read);
    clReleaseEvent(staging->read);
    staging->read = NULL;
    return status;
}

static cl_int copy_block(struct copy_worker *worker, struct byte_range range)
{
    const struct uploader *uploader = worker->uploader;
    struct staging *staging = &worker->staging[worker->turn++ % 2];
    cl_int status = await_staging(staging);
    if (status != CL_SUCCESS)
        return status;
    fill_staging(staging->bytes, range.bytes, range.size);
    *uploader->copied += range.size;
    status =
        clEnqueueWriteBuffer(uploader->queue, uploader->entry->parts[range.part], CL_FALSE,
                             range.offset, range.size, staging->bytes, 0, NULL, &staging->read);
    return status == CL_SUCCESS ? clFlush(uploader->queue) : status;
}

static void work(struct job *job)
{
    struct copy_worker *worker = CONTAINER_OF(job, struct copy_worker, job);
    struct uploader *uploader = worker->uploader;
    worker->status = CL_SUCCESS;
    for (struct byte_range next;
         worker->status == CL_SUCCESS &&
         (next = block_of(uploader->chunk, uploader->next_block++)).size > 0;)
        worker->status = copy_block(worker, next);

    pthread_mutex_lock(&uploader->lock);
    if (--uploader->working == 0)
        pthread_cond_signal(&uploader->done);
    pthread_mutex_unlock(&uploader->lock);
}

/* ---- A chunk ---- */

static void run_workers(struct uploader *uploader, unsigned workers)
{
    uploader->next_block = 0;
    uploader->working = workers;
    for (unsigned i = 0; i < workers; i++)
        pool_submit(uploader->workers_pool, &uploader->workers[i].job);
    pthread_mutex_lock(&uploader->lock);
    while (uploader->working > 0)
        pthread_cond_wait(&uploader->done, &uploader->lock);
    pthread_mutex_unlock(&uploader->lock);
}

bool uploader_copy(struct uploader *uploader, const struct chunk *chunk, struct device_tree *entry,
                   struct error *error)
{
    unsigned workers =
        (unsigned)MIN(howmany(chunk->shape.size, STAGING_SIZE), uploader->worker_count);
    uploader->chunk = chunk;
    uploader->entry = entry;
    run_workers(uploader, workers);

    bool ok = true;
    for (unsigned i = 0; i < workers; i++)
        ok = ok && opencl_ok(uploader->workers[i].status, COPYING, error);
    ok = ok && device_tree_finish(entry, &chunk->shape, uploader->queue, error);
    cl_int status = clFinish(uploader->queue);
    for (unsigned i = 0; i < 2 * workers; i++) {
        cl_int read_status = await_staging(&uploader->workers[i / 2].staging[i % 2]);
        status = status == CL_SUCCESS ? read_status : status;
    }
    return ok && opencl_ok(status, COPYING, error);
}

void uploader_submit(struct uploader *uploader, struct job *job)
{
    pool_submit(uploader->jobs, job);
}

/* ---- The uploader ---- */

static cl_int make_staging(struct uploader *uploader)
{
    cl_context context = uploader->device->context;
    cl_int status;
    uploader->queue = clCreateCommandQueue(context, uploader->device->info.id, 0, &status);
    for (unsigned i = 0; status == CL_SUCCESS && i < 2 * uploader->worker_count; i++) {
        struct staging *staging = &uploader->workers[i / 2].staging[i % 2];
        status =
            opencl_pin(context, uploader->queue, STAGING_SIZE, &staging->pinned, &staging->bytes);
    }
    return status;
}

struct uploader *uploader_create(struct device *device, _Atomic uint64_t *copied,
                                 struct error *error)
{
    struct uploader *uploader = malloc(sizeof *uploader);
    if (uploader == NULL) {
        error_no_memory(error);
        return NULL;
    }
    unsigned workers = MIN(howmany(cores_available(), CORES_PER_WORKER), MOST_WORKERS);
    *uploader = (struct uploader){
        .device = device,
        .copied = copied,
        .jobs = pool_create(1),
        .workers_pool = pool_create(workers),
        .worker_count = workers,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .done = PTHREAD_COND_INITIALIZER,
    };
    for (unsigned i = 0; i < workers; i++)
        uploader->workers[i] = (struct copy_worker){.job.run = work, .uploader = uploader};
    if (uploader->jobs == NULL || uploader->workers_pool == NULL
            ? error_no_memory(error)
            : opencl_ok(make_staging(uploader), "making room for chunks", error))
        return uploader;
    uploader_destroy(uploader);
    return NULL;
}

void uploader_destroy(struct uploader *uploader)
{
    if (uploader == NULL)
        return;
    pool_finish(uploader->jobs);
    pool_finish(uploader->workers_pool);
    for (unsigned i = 0; i < 2 * uploader->worker_count; i++) {
        const struct staging *staging = &uploader->workers[i / 2].staging[i % 2];
        opencl_unpin(uploader->queue, staging->pinned, staging->bytes);
    }
    if (uploader->queue != NULL) {
        clFinish(uploader->queue);
        clReleaseCommandQueue(uploader->queue);
    }
    free(uploader);
}
