#include "daemon/core/scheduler/work_queue.h"

#include <sched.h>

#include "base/clock.h"

void work_queue_init(struct work_queue *queue, uint64_t (*now)(void), uint64_t busy_poll)
{
    *queue = (struct work_queue){
        .now = now,
        .busy_poll = busy_poll,
        /* The lock is held for less time than it takes to sleep and wake. */
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
    };
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        queue->wakeups[device].cond = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

/* Wakes one worker of each device. That one wakes the next, if it leaves any work. */
static void wake(struct work_queue *queue, device_set devices, device_set polling)
{
    EACH_DEVICE (device, devices) {
        if ((polling & device_bit(device)) != 0)
            queue->wakeups[device].version++;
        else
            pthread_cond_signal(&queue->wakeups[device].cond);
    }
}

static void unlock_and_wake(struct work_queue *queue, uint64_t now)
{
    device_set ready = batcher_ready_for(&queue->batcher, now), polling = queue->polling;
    pthread_mutex_unlock(&queue->lock);
    wake(queue, ready, polling);
}

void work_queue_add(struct work_queue *queue, struct list *items)
{
    uint64_t now = queue->now();
    pthread_mutex_lock(&queue->lock);
    LIST_EACH (link, items) {
        list_remove(link);
        batcher_add(&queue->batcher, work_item_at(link), now);
    }
    unlock_and_wake(queue, now);
}

bool work_queue_remove(struct work_queue *queue, struct work_item *item)
{
    pthread_mutex_lock(&queue->lock);
    bool removed = batcher_remove(item);
    item->is_abandoned = !removed;
    unlock_and_wake(queue, queue->now()); /* the next in line may be for another device */
    return removed;
}

void work_queue_wake(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    unlock_and_wake(queue, queue->now());
}

/* Like a timed wait on the condition variable, but without sleeping. */
static void poll_until(struct work_queue *queue, unsigned device, uint64_t end)
{
    struct wakeup *wakeup = &queue->wakeups[device];
    unsigned known = wakeup->version;
    wakeup->pollers++;
    queue->polling |= device_bit(device);
    pthread_mutex_unlock(&queue->lock);
    while (wakeup->version == known && queue->now() < end)
        sched_yield();
    pthread_mutex_lock(&queue->lock);
    if (--wakeup->pollers == 0)
        queue->polling &= ~device_bit(device);
}

/* Needs the lock. Returns true if the device should take a batch now; or else waits, until that
 * may have changed. */
static bool await_batch(struct work_queue *queue, unsigned device, uint64_t now, uint64_t poll_end)
{
    pthread_cond_t *cond = &queue->wakeups[device].cond;
    device_set ready = batcher_ready_for(&queue->batcher, now);
    bool is_ready = (ready & device_bit(device)) != 0;
    uint64_t delay = is_ready ? batcher_delay(&queue->batcher, device, now) : 0;
    if (is_ready && delay == 0)
        return true;
    wake(queue, ready & ~device_bit(device), queue->polling);
    if (is_ready)
        wait_at_most(cond, &queue->lock, delay);
    else if (now < poll_end)
        poll_until(queue, device, poll_end);
    else
        pthread_cond_wait(cond, &queue->lock);
    return false;
}

bool work_queue_take(struct work_queue *queue, struct batch_plan *plan)
{
    pthread_mutex_lock(&queue->lock);
    batcher_free_slot(&queue->batcher, plan);
    uint64_t now = queue->now(), poll_end = now + queue->busy_poll;
    while (!queue->closed && !await_batch(queue, plan->device, now, poll_end))
        now = queue->now();
    bool open = !queue->closed;
    if (open)
        batcher_take(&queue->batcher, plan, now);
    unlock_and_wake(queue, now);
    return open;
}

bool work_queue_is_blocking(struct work_queue *queue, const struct batch_plan *plan)
{
    pthread_mutex_lock(&queue->lock);
    bool is = batcher_is_blocking(&queue->batcher, plan, queue->now());
    pthread_mutex_unlock(&queue->lock);
    return is;
}

void work_queue_finish(struct work_queue *queue, const struct batch_plan *plan)
{
    if (plan->priority == PRIORITY_SMALL && queue->batcher.monitor->engine->device_count == 1)
        return; /* nothing that the batcher would record is worth the lock */
    pthread_mutex_lock(&queue->lock);
    uint64_t now = queue->now();
    batcher_finish(&queue->batcher, plan, now);
    unlock_and_wake(queue, now);
}

void work_queue_close(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    for (struct wakeup *wakeup = queue->wakeups; wakeup < queue->wakeups + MAX_DEVICES; wakeup++) {
        wakeup->version++;
        pthread_cond_broadcast(&wakeup->cond);
    }
    pthread_mutex_unlock(&queue->lock);
}
