#include "daemon/core/scheduler/work_queue.h"

#include <sched.h>

#include "base/clock.h"

void work_queue_init(struct work_queue *queue, uint64_t (*now)(void), uint64_t busy_poll)
{
    *queue = (struct work_queue){
        .now = now,
        .busy_poll = busy_poll,
        /* It is held for less time than it takes to sleep and wake. */
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
    };
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        queue->bells[device].rung = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

/* Calls one runner of each. That one calls the next, if it leaves any work. */
static void call(struct work_queue *queue, device_set devices, device_set polling)
{
    EACH_DEVICE (device, devices) {
        if ((polling & device_bit(device)) != 0)
            queue->bells[device].news++;
        else
            pthread_cond_signal(&queue->bells[device].rung);
    }
}

static void unlock_and_call(struct work_queue *queue, uint64_t now)
{
    device_set ready = batcher_ready_for(&queue->batcher, now), polling = queue->polling;
    pthread_mutex_unlock(&queue->lock);
    call(queue, ready, polling);
}

void work_queue_add(struct work_queue *queue, struct list *demands)
{
    uint64_t now = queue->now();
    pthread_mutex_lock(&queue->lock);
    LIST_EACH (link, demands) {
        list_remove(link);
        batcher_add(&queue->batcher, demand_at(link), now);
    }
    unlock_and_call(queue, now);
}

bool work_queue_remove(struct work_queue *queue, struct demand *demand)
{
    pthread_mutex_lock(&queue->lock);
    bool removed = batcher_remove(demand);
    demand->is_abandoned = !removed;
    unlock_and_call(queue, queue->now()); /* the next in line may be for another device */
    return removed;
}

void work_queue_wake(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    unlock_and_call(queue, queue->now());
}

/* Like a timed wait for the bell, but awake. */
static void poll_until(struct work_queue *queue, unsigned device, uint64_t end)
{
    struct bell *bell = &queue->bells[device];
    unsigned known = bell->news;
    bell->pollers++;
    queue->polling |= device_bit(device);
    pthread_mutex_unlock(&queue->lock);
    while (bell->news == known && queue->now() < end)
        sched_yield();
    pthread_mutex_lock(&queue->lock);
    if (--bell->pollers == 0)
        queue->polling &= ~device_bit(device);
}

/* With the lock held. Returns true if the device should take a batch now; or else waits, until that
 * may have changed. */
static bool await_batch(struct work_queue *queue, unsigned device, uint64_t now, uint64_t bedtime)
{
    pthread_cond_t *rung = &queue->bells[device].rung;
    device_set ready = batcher_ready_for(&queue->batcher, now);
    bool is_ready = (ready & device_bit(device)) != 0;
    uint64_t linger = is_ready ? batcher_linger(&queue->batcher, device, now) : 0;
    if (is_ready && linger == 0)
        return true;
    call(queue, ready & ~device_bit(device), queue->polling);
    if (is_ready)
        wait_at_most(rung, &queue->lock, linger);
    else if (now < bedtime)
        poll_until(queue, device, bedtime);
    else
        pthread_cond_wait(rung, &queue->lock);
    return false;
}

bool work_queue_take(struct work_queue *queue, struct party *party)
{
    pthread_mutex_lock(&queue->lock);
    batcher_vacate(&queue->batcher, party);
    uint64_t now = queue->now(), bedtime = now + queue->busy_poll;
    while (!queue->closed && !await_batch(queue, party->device, now, bedtime))
        now = queue->now();
    bool open = !queue->closed;
    if (open)
        batcher_take(&queue->batcher, party, now);
    unlock_and_call(queue, now);
    return open;
}

bool work_queue_is_in_the_way(struct work_queue *queue, const struct party *party)
{
    pthread_mutex_lock(&queue->lock);
    bool is = batcher_is_in_the_way(&queue->batcher, party, queue->now());
    pthread_mutex_unlock(&queue->lock);
    return is;
}

void work_queue_finish(struct work_queue *queue, const struct party *party)
{
    if (!batcher_cares(&queue->batcher, party))
        return;
    pthread_mutex_lock(&queue->lock);
    uint64_t now = queue->now();
    batcher_finish(&queue->batcher, party, now);
    unlock_and_call(queue, now);
}

void work_queue_close(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    for (struct bell *bell = queue->bells; bell < queue->bells + MAX_DEVICES; bell++) {
        bell->news++;
        pthread_cond_broadcast(&bell->rung);
    }
    pthread_mutex_unlock(&queue->lock);
}
