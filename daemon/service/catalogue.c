#include "daemon/service/catalogue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct refusal {
    struct list link;
    char name[MAX_NAME + 1];
    struct error error;
};

void catalogue_init(struct catalogue *catalogue, const struct fleet *fleet, struct pool *janitor)
{
    *catalogue =
        (struct catalogue){.fleet = fleet, .janitor = janitor, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&catalogue->indexes);
    list_init(&catalogue->committed);
    list_init(&catalogue->refusals);
}

void catalogue_limit(struct catalogue *catalogue, const struct claim *memory, uint64_t max_indexes)
{
    pthread_mutex_lock(&catalogue->lock);
    catalogue->census.ledger.limit = *memory;
    catalogue->census.max_indexes = max_indexes;
    pthread_mutex_unlock(&catalogue->lock);
}

static struct index *index_at(struct list *link)
{
    return CONTAINER_OF(link, struct index, in_catalogue);
}

void catalogue_clear(struct catalogue *catalogue)
{
    LIST_EACH (link, &catalogue->indexes)
        index_release(index_at(link));
    LIST_EACH (link, &catalogue->refusals)
        free(CONTAINER_OF(link, struct refusal, link));
}

static void dispose(struct job *job)
{
    struct index *index = CONTAINER_OF(job, struct index, disposal);
    if (index->holding != NULL)
        index->catalogue->fleet->engine->evict(index->holding);
    dataset_clear(&index->data);
    free(index);
}

struct index *index_create(struct catalogue *catalogue, const char *name)
{
    struct index *index = malloc(sizeof *index);
    if (index == NULL)
        return NULL;
    *index = (struct index){.catalogue = catalogue, .references = 1, .disposal.run = dispose};
    list_init(&index->in_catalogue);
    snprintf(index->name, sizeof index->name, "%s", name);
    return index;
}

void index_release(struct index *index)
{
    if (atomic_fetch_sub(&index->references, 1) > 1)
        return;
    struct catalogue *catalogue = index->catalogue;
    /* Refunded ahead of the janitor, so that a load straight after a drop finds the room. */
    pthread_mutex_lock(&catalogue->lock);
    ledger_change(&catalogue->census.ledger, &index->claim, &(struct claim){0});
    list_remove(&index->in_catalogue);
    pthread_mutex_unlock(&catalogue->lock);
    pool_submit(catalogue->janitor, &index->disposal);
}

device_set index_servers(const struct index *index, enum errand errand)
{
    const struct fleet *fleet = index->catalogue->fleet;
    return placement_servers(&index->placement,
                             fleet_usable(fleet, index->placement.devices) &
                                 fleet->engine->equipped(index->holding, errand));
}

bool index_is_streamed(const struct index *index, enum errand errand)
{
    const struct placement *placement = &index->placement;
    return placement->chunks > 0 && placement_streams(placement, index_servers(index, errand));
}

/* ---- Finding ---- */

/* The link of the index of that name, or else the one that it would go before. */
static struct list *place_of(struct catalogue *catalogue, const char *name)
{
    struct list *link = catalogue->indexes.next;
    while (link != &catalogue->indexes && strcmp(index_at(link)->name, name) < 0)
        link = link->next;
    return link;
}

struct index *catalogue_look_up(struct catalogue *catalogue, const char *name)
{
    struct list *link = place_of(catalogue, name);
    bool found = link != &catalogue->indexes && strcmp(index_at(link)->name, name) == 0;
    return found ? index_at(link) : NULL;
}

static struct refusal *refusal_of(struct catalogue *catalogue, const char *name)
{
    LIST_EACH (link, &catalogue->refusals) {
        struct refusal *refusal = CONTAINER_OF(link, struct refusal, link);
        if (strcmp(refusal->name, name) == 0)
            return refusal;
    }
    return NULL;
}

struct index *catalogue_find(struct catalogue *catalogue, const char *name, struct error *error)
{
    pthread_mutex_lock(&catalogue->lock);
    struct index *index = catalogue_look_up(catalogue, name);
    const struct refusal *refusal = index == NULL ? refusal_of(catalogue, name) : NULL;
    if (index != NULL)
        index->references++;
    else if (refusal != NULL)
        *error = refusal->error;
    else
        error_set(error, ERROR_NOT_FOUND, "there is no index named '%s'", name);
    pthread_mutex_unlock(&catalogue->lock);
    return index;
}

bool catalogue_has(struct catalogue *catalogue, const char *name, struct error *error)
{
    struct index *index = catalogue_find(catalogue, name, error);
    if (index != NULL)
        index_release(index);
    return index != NULL || error->code != ERROR_NOT_FOUND;
}

void catalogue_each(struct catalogue *catalogue, void (*visit)(const struct index *, void *),
                    void *context)
{
    pthread_mutex_lock(&catalogue->lock);
    LIST_EACH (link, &catalogue->indexes)
        visit(index_at(link), context);
    pthread_mutex_unlock(&catalogue->lock);
}

struct census catalogue_census(struct catalogue *catalogue)
{
    pthread_mutex_lock(&catalogue->lock);
    struct census census = catalogue->census;
    pthread_mutex_unlock(&catalogue->lock);
    return census;
}

/* ---- Changes ---- */

uint64_t catalogue_ticket(struct catalogue *catalogue)
{
    return ++catalogue->tickets;
}

void index_commit(struct index *index)
{
    pthread_mutex_lock(&index->catalogue->lock);
    index->ticket = catalogue_ticket(index->catalogue);
    list_append(&index->catalogue->committed, &index->in_catalogue);
    pthread_mutex_unlock(&index->catalogue->lock);
}

/* Makes the name lead to the index, or with NULL to nothing. */
static void change(struct catalogue *catalogue, const char *name, uint64_t ticket,
                   struct index *index)
{
    pthread_mutex_lock(&catalogue->lock);
    /* A slow build must not undo this. */
    LIST_EACH (link, &catalogue->committed) {
        if (index_at(link)->ticket < ticket && strcmp(index_at(link)->name, name) == 0)
            index_at(link)->overtaken = true;
    }
    struct refusal *refusal = refusal_of(catalogue, name);
    if (refusal != NULL) {
        list_remove(&refusal->link);
        catalogue->census.refusals--;
    }
    struct index *old = catalogue_look_up(catalogue, name);
    if (old != NULL) {
        list_remove(&old->in_catalogue);
        old->listed = false;
        catalogue->census.indexes--;
    }
    if (index != NULL) {
        list_remove(&index->in_catalogue);
        list_append(place_of(catalogue, name), &index->in_catalogue);
        index->listed = true;
        index->references++;
        catalogue->census.indexes++;
    }
    pthread_mutex_unlock(&catalogue->lock);

    free(refusal);
    if (old != NULL)
        index_release(old);
}

void index_publish(struct index *index)
{
    change(index->catalogue, index->name, index->ticket, index);
}

void catalogue_drop(struct catalogue *catalogue, const char *name, uint64_t ticket)
{
    change(catalogue, name, ticket, NULL);
}

bool catalogue_refuse(struct catalogue *catalogue, const char *name, const struct error *reason,
                      struct error *error)
{
    struct refusal *refusal = malloc(sizeof *refusal);
    if (refusal == NULL)
        return error_no_memory(error);
    snprintf(refusal->name, sizeof refusal->name, "%s", name);
    error_set(&refusal->error, ERROR_STORAGE, "the stored file of index '%s' was refused: %s", name,
              reason->message);

    pthread_mutex_lock(&catalogue->lock);
    list_append(&catalogue->refusals, &refusal->link);
    catalogue->census.refusals++;
    pthread_mutex_unlock(&catalogue->lock);
    return true;
}
