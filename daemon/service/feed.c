#include "daemon/service/feed.h"

#include <sched.h>

void feed_init(struct feed *feed, uint64_t (*now)(void), uint64_t busy_poll)
{
    *feed = (struct feed){
        .now = now,
        .busy_poll = busy_poll,
        /* It is held for less time than it takes to sleep and wake. */
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .changed = PTHREAD_COND_INITIALIZER,
    };
}

/* Unlocks, and calls one runner if there is work. That one calls the next, if it leaves any. */
static void unlock_and_call(struct feed *feed, uint64_t now)
{
    bool ready = batcher_is_ready(&feed->batcher, now), polled = feed->pollers > 0;
    pthread_mutex_unlock(&feed->lock);
    if (ready && polled)
        feed->news++;
    else if (ready)
        pthread_cond_signal(&feed->changed);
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
    pthread_mutex_unlock(&feed->lock);
    return removed;
}

/* Like a timed wait on `changed`, but awake. */
static void poll_until(struct feed *feed, uint64_t end)
{
    unsigned known = feed->news;
    feed->pollers++;
    pthread_mutex_unlock(&feed->lock);
    while (feed->news == known && feed->now() < end)
        sched_yield();
    pthread_mutex_lock(&feed->lock);
    feed->pollers--;
}

bool feed_take(struct feed *feed, struct batch *batch, struct party *party)
{
    pthread_mutex_lock(&feed->lock);
    batcher_vacate(&feed->batcher, party);
    uint64_t now = feed->now(), bedtime = now + feed->busy_poll;
    for (; !feed->closed && !batcher_is_ready(&feed->batcher, now); now = feed->now()) {
        if (now < bedtime)
            poll_until(feed, bedtime);
        else
            pthread_cond_wait(&feed->changed, &feed->lock);
    }
    bool open = !feed->closed;
    if (open)
        batcher_take(&feed->batcher, batch, party, now);
    unlock_and_call(feed, now);
    return open;
}

void feed_finish(struct feed *feed, const struct party *party)
{
    if (party->traffic != TRAFFIC_BULK)
        return;
    pthread_mutex_lock(&feed->lock);
    batcher_finish(&feed->batcher, party);
    unlock_and_call(feed, feed->now());
}

void feed_close(struct feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    feed->closed = true;
    feed->news++;
    pthread_cond_broadcast(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
}
