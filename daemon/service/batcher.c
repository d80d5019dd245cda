#include "daemon/service/batcher.h"

#include <math.h>
#include <sys/param.h>

#include "proto/util/clock.h"

/* About the longest that a batch should keep other clients from the device. */
#define BATCH_TIME (50 * MILLISECOND)
/* A few quick queries say little about many, so batches grow by steps. */
#define GROWTH 8

void line_init(struct line *line)
{
    list_init(&line->demands);
    list_init(&line->in_batcher);
}

void batcher_init(struct batcher *batcher, bool coalesce, uint32_t width)
{
    *batcher = (struct batcher){
        .coalesce = coalesce,
        .width = width,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    list_init(&batcher->lines);
}

void batcher_add(struct batcher *batcher, struct demand *demand)
{
    struct line *line = demand->line;
    pthread_mutex_lock(&batcher->lock);
    if (list_empty(&line->demands))
        list_append(&batcher->lines, &line->in_batcher);
    (demand->resumed ? list_prepend : list_append)(&line->demands, &demand->link);
    demand->waiting = true;
    pthread_mutex_unlock(&batcher->lock);
    pthread_cond_signal(&batcher->changed);
}

static void leave_line(struct demand *demand)
{
    demand->waiting = false;
    list_remove(&demand->link);
    if (list_empty(&demand->line->demands))
        list_remove(&demand->line->in_batcher);
}

bool batcher_remove(struct batcher *batcher, struct demand *demand)
{
    pthread_mutex_lock(&batcher->lock);
    bool waiting = demand->waiting;
    if (waiting)
        leave_line(demand);
    pthread_mutex_unlock(&batcher->lock);
    return waiting;
}

static struct demand *front_of(struct line *line)
{
    return CONTAINER_OF(line->demands.next, struct demand, link);
}

/* Gives the demand as much of the batch as it can use. Returns false if there is none left.
 * `time` is the part of the batch's time that is still free. */
static bool seat(const struct batcher *batcher, struct batch *batch, struct demand *demand,
                 double *time)
{
    if (!batcher->coalesce && batch->used.asks > 0)
        return false;
    size_t row_size = tree_row_size(&demand->index->tree->shape);
    uint32_t pace = pace_get(&demand->index->paces, &demand->ask);
    pace = MAX(pace, batcher->width);

    uint32_t room = batch_room(batch, row_size, demand->ask.k);
    uint32_t queries = MIN(MIN(room, (uint32_t)lround(MAX(*time, 0) * pace)), demand->queries);
    if (queries == 0)
        return false;
    *time -= (double)queries / pace;
    demand->slice.queries = queries;
    demand->slice.pace = pace;
    demand->slice.first_result = batch->used.results;
    demand->slice.coordinates = batch_add(batch, row_size, queries, demand->ask);
    return true;
}

/* Lines that were served go to the back. Those that want another index keep their places, so
 * their turn comes next. */
static struct index *lay_out(struct batcher *batcher, struct batch *batch, struct list *taken)
{
    struct line *first = CONTAINER_OF(batcher->lines.next, struct line, in_batcher);
    struct index *index = front_of(first)->index;
    struct list served;
    list_init(&served);
    batch_clear(batch);

    bool room = true;
    double time = 1;
    LIST_EACH (link, &batcher->lines) {
        struct line *line = CONTAINER_OF(link, struct line, in_batcher);
        while (!list_empty(&line->demands) && front_of(line)->index == index &&
               (room = seat(batcher, batch, front_of(line), &time))) {
            struct demand *demand = front_of(line);
            list_remove(link);
            list_append(&served, link);
            leave_line(demand);
            list_append(taken, &demand->link);
        }
        if (!room)
            break;
    }
    list_splice(&batcher->lines, &served);
    return index;
}

struct index *batcher_take(struct batcher *batcher, struct batch *batch, struct list *taken)
{
    pthread_mutex_lock(&batcher->lock);
    while (list_empty(&batcher->lines) && !batcher->closed)
        pthread_cond_wait(&batcher->changed, &batcher->lock);
    struct index *index = batcher->closed ? NULL : lay_out(batcher, batch, taken);
    pthread_mutex_unlock(&batcher->lock);
    return index;
}

void batcher_learn(const struct list *taken, uint64_t elapsed)
{
    double planned = 0;
    LIST_EACH (link, taken) {
        const struct demand *demand = CONTAINER_OF(link, struct demand, link);
        planned += (double)demand->slice.queries / demand->slice.pace * BATCH_TIME;
    }
    double factor = planned / MAX((double)elapsed, (double)BATCH_TIME / GROWTH);
    if (factor <= 1 && elapsed <= BATCH_TIME)
        return; /* a small batch is mostly overhead */
    LIST_EACH (link, taken) {
        const struct demand *demand = CONTAINER_OF(link, struct demand, link);
        pace_set(&demand->index->paces, &demand->ask,
                 (uint32_t)MIN(demand->slice.pace * factor, INT32_MAX));
    }
}

void batcher_close(struct batcher *batcher)
{
    pthread_mutex_lock(&batcher->lock);
    batcher->closed = true;
    pthread_cond_broadcast(&batcher->changed);
    pthread_mutex_unlock(&batcher->lock);
}
