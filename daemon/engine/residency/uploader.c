#include "daemon/engine/residency/uploader.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/cores.h"

#define CARRYING "taking in a chunk"
#define MOST_HANDS 8
#define CORES_PER_HAND 3
#define TRAY ((size_t)2 << 20)
#define CACHE_LINE 64
#define READ_AHEAD 4096

struct hand {
    struct job job;
    struct porter *porter;
    struct tray {
        cl_mem pinned;
        void *bytes;
        cl_event read; /* ends once the device has them; or NULL */
    } trays[2];
    unsigned turn;
    cl_int status;
};

struct porter {
    struct device *device;
    _Atomic uint64_t *carried;
    cl_command_queue queue;
    struct pool *foreman, *crew;
    unsigned hand_count;
    struct hand hands[MOST_HANDS];

    /* The load in hand. */
    const struct chunk *chunk;
    const struct resident *berth;
    atomic_size_t next_tray;
    pthread_mutex_t lock;
    pthread_cond_t done;
    unsigned working;
};

/* ---- A hand ---- */

/* The nth trayful of a chunk, or an empty one after the last. */
static struct byte_range trayful(const struct chunk *chunk, size_t nth)
{
    for (unsigned i = 0; i < chunk->byte_range_count; i++) {
        struct byte_range all = chunk->byte_ranges[i];
        size_t done = nth * TRAY;
        if (done < all.size)
            return (struct byte_range){all.part, all.offset + done, MIN(all.size - done, TRAY),
                                       (const char *)all.bytes + done};
        nth -= howmany(all.size, TRAY);
    }
    return (struct byte_range){0};
}

/* Only the device reads a tray. Writing past the cache is half as fast again as memcpy(). */
static void fill_tray(char *tray, const char *bytes, size_t size)
{
    size_t done = 0;
#ifdef __SSE2__
    for (; done + CACHE_LINE <= size; done += CACHE_LINE) {
        __builtin_prefetch(bytes + MIN(done + READ_AHEAD, size));
        for (size_t at = done; at < done + CACHE_LINE; at += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(tray + at),
                             _mm_loadu_si128((const __m128i *)(bytes + at)));
    }
    _mm_sfence();
#endif
    memcpy(tray + done, bytes + done, size - done);
}

static cl_int await_tray(struct tray *tray)
{
    if (tray->read == NULL)
        return CL_SUCCESS;
    cl_int status = clWaitForEvents(1, &tray->read);
    clReleaseEvent(tray->read);
    tray->read = NULL;
    return status;
}

static cl_int pass_on(struct hand *hand, struct byte_range byte_range)
{
    const struct porter *porter = hand->porter;
    struct tray *tray = &hand->trays[hand->turn++ % 2];
    cl_int status = await_tray(tray);
    if (status != CL_SUCCESS)
        return status;
    fill_tray(tray->bytes, byte_range.bytes, byte_range.size);
    *porter->carried += byte_range.size;
    status =
        clEnqueueWriteBuffer(porter->queue, porter->berth->parts[byte_range.part], CL_FALSE,
                             byte_range.offset, byte_range.size, tray->bytes, 0, NULL, &tray->read);
    return status == CL_SUCCESS ? clFlush(porter->queue) : status;
}

static void work(struct job *job)
{
    struct hand *hand = CONTAINER_OF(job, struct hand, job);
    struct porter *porter = hand->porter;
    hand->status = CL_SUCCESS;
    for (struct byte_range next; hand->status == CL_SUCCESS &&
                                 (next = trayful(porter->chunk, porter->next_tray++)).size > 0;)
        hand->status = pass_on(hand, next);

    pthread_mutex_lock(&porter->lock);
    if (--porter->working == 0)
        pthread_cond_signal(&porter->done);
    pthread_mutex_unlock(&porter->lock);
}

/* ---- The foreman ---- */

static void share_out(struct porter *porter, unsigned hands)
{
    porter->next_tray = 0;
    porter->working = hands;
    for (unsigned i = 0; i < hands; i++)
        pool_submit(porter->crew, &porter->hands[i].job);
    pthread_mutex_lock(&porter->lock);
    while (porter->working > 0)
        pthread_cond_wait(&porter->done, &porter->lock);
    pthread_mutex_unlock(&porter->lock);
}

bool porter_carry(struct porter *porter, const struct chunk *chunk, struct resident *berth,
                  struct error *error)
{
    unsigned hands = (unsigned)MIN(howmany(chunk->shape.size, TRAY), porter->hand_count);
    porter->chunk = chunk;
    porter->berth = berth;
    share_out(porter, hands);

    bool ok = true;
    for (unsigned i = 0; i < hands; i++)
        ok = ok && opencl_ok(porter->hands[i].status, CARRYING, error);
    ok = ok && resident_settle(berth, &chunk->shape, porter->queue, error);
    cl_int status = clFinish(porter->queue);
    for (unsigned i = 0; i < 2 * hands; i++) {
        cl_int tray_status = await_tray(&porter->hands[i / 2].trays[i % 2]);
        status = status == CL_SUCCESS ? tray_status : status;
    }
    return ok && opencl_ok(status, CARRYING, error);
}

void porter_submit(struct porter *porter, struct job *job)
{
    pool_submit(porter->foreman, job);
}

/* ---- The porter ---- */

static cl_int make_trays(struct porter *porter)
{
    cl_context context = porter->device->context;
    cl_int status;
    porter->queue = clCreateCommandQueue(context, porter->device->info.id, 0, &status);
    for (unsigned i = 0; status == CL_SUCCESS && i < 2 * porter->hand_count; i++) {
        struct tray *tray = &porter->hands[i / 2].trays[i % 2];
        status = opencl_pin(context, porter->queue, TRAY, &tray->pinned, &tray->bytes);
    }
    return status;
}

struct porter *porter_create(struct device *device, _Atomic uint64_t *carried, struct error *error)
{
    struct porter *porter = malloc(sizeof *porter);
    if (porter == NULL) {
        error_no_memory(error);
        return NULL;
    }
    unsigned hands = MIN(howmany(cores_available(), CORES_PER_HAND), MOST_HANDS);
    *porter = (struct porter){
        .device = device,
        .carried = carried,
        .foreman = pool_create(1),
        .crew = pool_create(hands),
        .hand_count = hands,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .done = PTHREAD_COND_INITIALIZER,
    };
    for (unsigned i = 0; i < hands; i++)
        porter->hands[i] = (struct hand){.job.run = work, .porter = porter};
    if (porter->foreman == NULL || porter->crew == NULL
            ? error_no_memory(error)
            : opencl_ok(make_trays(porter), "making room for chunks", error))
        return porter;
    porter_destroy(porter);
    return NULL;
}

void porter_destroy(struct porter *porter)
{
    if (porter == NULL)
        return;
    pool_finish(porter->foreman);
    pool_finish(porter->crew);
    for (unsigned i = 0; i < 2 * porter->hand_count; i++) {
        const struct tray *tray = &porter->hands[i / 2].trays[i % 2];
        opencl_unpin(porter->queue, tray->pinned, tray->bytes);
    }
    if (porter->queue != NULL) {
        clFinish(porter->queue);
        clReleaseCommandQueue(porter->queue);
    }
    free(porter);
}
