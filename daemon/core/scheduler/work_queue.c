#include "daemon/core/scheduler/work_queue.h"

#include <sched.h>

#include "base/clock.h"

void feed_init(struct feed *feed, uint64_t (*now)(void), uint64_t busy_poll)
{
    *feed = (struct feed){
        .now = now,
        .busy_poll = busy_poll,
        /* It is held for less time than it takes to sleep and wake. */
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
    };
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        feed->bells[device].rung = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

/* Calls one runner of each. That one calls the next, if it leaves any work. */
static void call(struct feed *feed, device_set devices, device_set polling)
{
    EACH_DEVICE (device, devices) {
        if ((polling & device_bit(device)) != 0)
            feed->bells[device].news++;
        else
            pthread_cond_signal(&feed->bells[device].rung);
    }
}

static void unlock_and_call(struct feed *feed, uint64_t now)
{
    device_set ready = batcher_ready_for(&feed->batcher, now), polling = feed->polling;
    pthread_mutex_unlock(&feed->lock);
    call(feed, ready, polling);
}

void feed_add(struct feed *feed, struct list *demands)
{
    uint64_t now = feed->now();
    pthread_mutex_lock(&feed->lock);
    LIST_EACH (link, demands) {
        list_remove(link);
        batcher_add(&feed->batcher, demand_at(link), now);
    }
    unlock_and_call(feed, now);
}

bool feed_remove(struct feed *feed, struct demand *demand)
{
    pthread_mutex_lock(&feed->lock);
    bool removed = batcher_remove(demand);
    demand->is_abandoned = !removed;
    unlock_and_call(feed, feed->now()); /* the next in line may be for another device */
    return removed;
}

void feed_review(struct feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    unlock_and_call(feed, feed->now());
}

/* Like a timed wait for the bell, but awake. */
static void poll_until(struct feed *feed, unsigned device, uint64_t end)
{
    struct bell *bell = &feed->bells[device];
    unsigned known = bell->news;
    bell->pollers++;
    feed->polling |= device_bit(device);
    pthread_mutex_unlock(&feed->lock);
    while (bell->news == known && feed->now() < end)
        sched_yield();
    pthread_mutex_lock(&feed->lock);
    if (--bell->pollers == 0)
        feed->polling &= ~device_bit(device);
}

/* With the lock held. Returns true if the device should take a batch now; or else waits, until that
 * may have changed. */
static bool await_batch(struct feed *feed, unsigned device, uint64_t now, uint64_t bedtime)
{
    pthread_cond_t *rung = &feed->bells[device].rung;
    device_set ready = batcher_ready_for(&feed->batcher, now);
    bool is_ready = (ready & device_bit(device)) != 0;
    uint64_t linger = is_ready ? batcher_linger(&feed->batcher, device, now) : 0;
    if (is_ready && linger == 0)
        return true;
    call(feed, ready & ~device_bit(device), feed->polling);
    if (is_ready)
        wait_at_most(rung, &feed->lock, linger);
    else if (now < bedtime)
        poll_until(feed, device, bedtime);
    else
        pthread_cond_wait(rung, &feed->lock);
    return false;
}

bool feed_take(struct feed *feed, struct party *party)
{
    pthread_mutex_lock(&feed->lock);
    batcher_vacate(&feed->batcher, party);
    uint64_t now = feed->now(), bedtime = now + feed->busy_poll;
    while (!feed->closed && !await_batch(feed, party->device, now, bedtime))
        now = feed->now();
    bool open = !feed->closed;
    if (open)
        batcher_take(&feed->batcher, party, now);
    unlock_and_call(feed, now);
    return open;
}

bool feed_is_in_the_way(struct feed *feed, const struct party *party)
{
    pthread_mutex_lock(&feed->lock);
    bool is = batcher_is_in_the_way(&feed->batcher, party, feed->now());
    pthread_mutex_unlock(&feed->lock);
    return is;
}

void feed_finish(struct feed *feed, const struct party *party)
{
    if (!batcher_cares(&feed->batcher, party))
        return;
    pthread_mutex_lock(&feed->lock);
    uint64_t now = feed->now();
    batcher_finish(&feed->batcher, party, now);
    unlock_and_call(feed, now);
}

void feed_close(struct feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    feed->closed = true;
    for (struct bell *bell = feed->bells; bell < feed->bells + MAX_DEVICES; bell++) {
        bell->news++;
        pthread_cond_broadcast(&bell->rung);
    }
    pthread_mutex_unlock(&feed->lock);
}
