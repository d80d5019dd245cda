#include "daemon/core/catalogue/catalogue.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "daemon/core/catalogue/kind.h"

#define WHY_GONE \
    "the server has restarted or is another replica, or the connection that kept it was lost"

struct refusal {
    struct list link;
    char name[MAX_NAME + 1];
    struct error error;
};

struct owner_entry {
    struct list link;
    struct owner_id id;
    struct list indexes; /* by name */
};

void catalogue_init(struct catalogue *catalogue, const struct device_monitor *monitor,
                    struct pool *reaper)
{
    *catalogue =
        (struct catalogue){.monitor = monitor, .reaper = reaper, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&catalogue->indexes);
    list_init(&catalogue->owners);
    list_init(&catalogue->committed);
    list_init(&catalogue->refusals);
    if (getentropy(&catalogue->instance, sizeof catalogue->instance) != 0)
        catalogue->instance = 0;
}

void catalogue_limit(struct catalogue *catalogue, const struct reservation *memory,
                     uint64_t max_indexes)
{
    pthread_mutex_lock(&catalogue->lock);
    catalogue->stats.budget.limit = *memory;
    catalogue->stats.max_indexes = max_indexes;
    pthread_mutex_unlock(&catalogue->lock);
}

static struct index *index_at(struct list *link)
{
    return CONTAINER_OF(link, struct index, in_catalogue);
}

static struct owner_entry *owner_at(struct list *link)
{
    return CONTAINER_OF(link, struct owner_entry, link);
}

void catalogue_clear(struct catalogue *catalogue)
{
    LIST_EACH (link, &catalogue->owners)
        catalogue_remove_owner(catalogue, owner_at(link)->id);
    LIST_EACH (link, &catalogue->indexes)
        index_release(index_at(link));
    LIST_EACH (link, &catalogue->refusals)
        free(CONTAINER_OF(link, struct refusal, link));
}

struct catalogue_stats catalogue_stats(struct catalogue *catalogue)
{
    pthread_mutex_lock(&catalogue->lock);
    struct catalogue_stats stats = catalogue->stats;
    pthread_mutex_unlock(&catalogue->lock);
    return stats;
}

/* ---- Memory budgets ---- */

uint64_t reservation_on_devices(const struct reservation *reservation)
{
    uint64_t sum = 0;
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        sum += reservation->devices[device];
    return sum;
}

static uint64_t room_for(uint64_t limit, uint64_t taken, uint64_t held)
{
    return MAX(limit - MIN(taken - held, limit), held);
}

struct reservation budget_available(const struct memory_budget *budget,
                                    const struct reservation *held)
{
    struct reservation room = {.host =
                                   room_for(budget->limit.host, budget->taken.host, held->host)};
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        room.devices[device] = room_for(budget->limit.devices[device],
                                        budget->taken.devices[device], held->devices[device]);
    return room;
}

void budget_change(struct memory_budget *budget, struct reservation *held,
                   const struct reservation *wanted)
{
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        budget->taken.devices[device] += wanted->devices[device] - held->devices[device];
    budget->taken.host += wanted->host - held->host;
    *held = *wanted;
}

/* ---- Indexes ---- */

static void dispose(struct job *job)
{
    struct index *index = CONTAINER_OF(job, struct index, disposal);
    if (index->device_index != NULL)
        index_engine(index)->release(index->device_index);
    if (index->built != NULL)
        index_engine(index)->discard(index->built);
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
    /* The memory is given back ahead of the reaper, so that a load straight after a drop finds the
     * room. */
    pthread_mutex_lock(&catalogue->lock);
    budget_change(&catalogue->stats.budget, &index->reservation, &(struct reservation){0});
    list_remove(&index->in_catalogue);
    pthread_mutex_unlock(&catalogue->lock);
    pool_submit(catalogue->reaper, &index->disposal);
}

device_set index_active_devices(const struct index *index, const struct op *op)
{
    const struct device_monitor *monitor = index->catalogue->monitor;
    return placement_active(&index->placement,
                            monitor_usable(monitor, index->placement.devices) &
                                monitor->engine->compiled(index->device_index, op));
}

bool index_is_streamed(const struct index *index, const struct op *op)
{
    const struct placement *placement = &index->placement;
    return placement->chunks > 0 && placement_streams(placement, index_active_devices(index, op));
}

/* With the catalogue locked: counts the index in or out. */
static void set_listed(struct index *index, bool listed)
{
    struct catalogue_stats *stats = &index->catalogue->stats;
    uint64_t step = listed ? 1 : UINT64_MAX;
    index->listed = listed;
    stats->indexes += step;
    stats->temporaries += owner_is_set(index->owner) ? step : 0;
}

/* ---- Finding ---- */

static struct owner_entry *find_owner(struct catalogue *catalogue, struct owner_id id)
{
    LIST_EACH (link, &catalogue->owners) {
        if (owner_equals(owner_at(link)->id, id))
            return owner_at(link);
    }
    return NULL;
}

/* The public indexes, or an owner's; NULL if there is no such owner. */
static struct list *indexes_of(struct catalogue *catalogue, struct owner_id id)
{
    if (!owner_is_set(id))
        return &catalogue->indexes;
    struct owner_entry *owner = find_owner(catalogue, id);
    return owner != NULL ? &owner->indexes : NULL;
}

/* The link of the index of that name, or else the one that it would go before. */
static struct list *place_of(struct list *indexes, const char *name)
{
    struct list *link = indexes->next;
    while (link != indexes && strcmp(index_at(link)->name, name) < 0)
        link = link->next;
    return link;
}

struct index *catalogue_look_up(struct catalogue *catalogue, struct owner_id owner,
                                const char *name)
{
    struct list *indexes = indexes_of(catalogue, owner);
    if (indexes == NULL)
        return NULL;
    struct list *link = place_of(indexes, name);
    return link != indexes && strcmp(index_at(link)->name, name) == 0 ? index_at(link) : NULL;
}

static struct refusal *refusal_of(struct catalogue *catalogue, struct owner_id owner,
                                  const char *name)
{
    if (owner_is_set(owner))
        return NULL;
    LIST_EACH (link, &catalogue->refusals) {
        struct refusal *refusal = CONTAINER_OF(link, struct refusal, link);
        if (strcmp(refusal->name, name) == 0)
            return refusal;
    }
    return NULL;
}

struct index *catalogue_find(struct catalogue *catalogue, struct owner_id owner, const char *name,
                             struct error *error)
{
    if (!check_index_name(name, error))
        return NULL;
    pthread_mutex_lock(&catalogue->lock);
    struct index *index = catalogue_look_up(catalogue, owner, name);
    const struct refusal *refusal = index == NULL ? refusal_of(catalogue, owner, name) : NULL;
    if (index != NULL)
        index->references++;
    else if (refusal != NULL)
        *error = refusal->error;
    else if (indexes_of(catalogue, owner) == NULL)
        error_set(error, ERROR_NOT_FOUND, "the temporary index '%s' is gone: " WHY_GONE, name);
    else
        error_set(error, ERROR_NOT_FOUND, "there is no %sindex named '%s'",
                  owner_is_set(owner) ? "temporary " : "", name);
    pthread_mutex_unlock(&catalogue->lock);
    return index;
}

bool catalogue_has(struct catalogue *catalogue, struct owner_id owner, const char *name,
                   struct error *error)
{
    struct index *index = catalogue_find(catalogue, owner, name, error);
    if (index != NULL)
        index_release(index);
    return index != NULL || error->code != ERROR_NOT_FOUND;
}

void catalogue_each(struct catalogue *catalogue, struct owner_id owner,
                    void (*visit)(const struct index *, void *), void *context)
{
    pthread_mutex_lock(&catalogue->lock);
    struct owner_entry *found = find_owner(catalogue, owner);
    struct list *publics = &catalogue->indexes, *next = publics->next;
    if (found != NULL) {
        LIST_EACH (link, &found->indexes) {
            const char *name = index_at(link)->name;
            for (; next != publics && strcmp(index_at(next)->name, name) <= 0; next = next->next) {
                if (strcmp(index_at(next)->name, name) != 0)
                    visit(index_at(next), context);
            }
            visit(index_at(link), context);
        }
    }
    for (; next != publics; next = next->next)
        visit(index_at(next), context);
    pthread_mutex_unlock(&catalogue->lock);
}

/* ---- Describing ---- */

void index_describe(const struct index *index, struct index_info *info)
{
    const struct dataset *data = &index->data;
    const struct placement *placement = &index->placement;
    device_set active = index_active_devices(index, default_op(data));
    uint32_t devices = (uint32_t)__builtin_popcount(active);
    *info = (struct index_info){
        .name = index->name,
        .generation = data->generation,
        .columns = data->columns,
        .column_count = data->column_count,
        .is_labelled = data->is_labelled,
        .is_temporary = owner_is_set(index->owner),
        .placement = placement_streams(placement, active) ? PLACEMENT_STREAMED
                     : devices < 2                        ? PLACEMENT_RESIDENT
                     : placement->chunks > 0              ? PLACEMENT_SPLIT
                                                          : PLACEMENT_REPLICATED,
        .devices = devices,
        .chunks = placement->chunks,
        .device_bytes = reservation_on_devices(&index->reservation),
        .coordinate_unit = "",
    };
    kind_ops(data->kind)->describe(data, info);
}

struct index_summary index_summary(const struct index *index)
{
    static const char *const dtypes[] = {[DTYPE_F32] = "f32",
                                         [DTYPE_F64] = "f64",
                                         [DTYPE_I64] = "integers",
                                         [DTYPE_TOKENS] = "tokens",
                                         [DTYPE_TEXT] = "text"};
    struct index_info info;
    struct index_summary summary;
    kind_ops(index->data.kind)->describe(&index->data, &info);
    snprintf(summary.text, sizeof summary.text, "%" PRIu64 " x %u %s, generation %016" PRIx64,
             info.points, info.dimensions, dtypes[info.dtype], index->data.generation);
    return summary;
}

/* ---- Owners ---- */

bool catalogue_add_owner(struct catalogue *catalogue, struct owner_id owner, struct error *error)
{
    struct owner_entry *added = malloc(sizeof *added);
    if (added == NULL)
        return error_no_memory(error);
    added->id = owner;
    list_init(&added->indexes);

    pthread_mutex_lock(&catalogue->lock);
    bool is_new = find_owner(catalogue, owner) == NULL;
    if (is_new)
        list_append(&catalogue->owners, &added->link);
    pthread_mutex_unlock(&catalogue->lock);
    if (!is_new)
        free(added);
    return is_new || FAIL(error, ERROR_INVALID, "another connection keeps that owner alive");
}

bool catalogue_has_owner(struct catalogue *catalogue, struct owner_id owner, struct error *error)
{
    pthread_mutex_lock(&catalogue->lock);
    bool has = find_owner(catalogue, owner) != NULL;
    pthread_mutex_unlock(&catalogue->lock);
    return has || FAIL(error, ERROR_NOT_FOUND, "the owner of a temporary index is gone: " WHY_GONE);
}

void catalogue_remove_owner(struct catalogue *catalogue, struct owner_id owner)
{
    if (!owner_is_set(owner))
        return;
    pthread_mutex_lock(&catalogue->lock);
    struct owner_entry *found = find_owner(catalogue, owner);
    list_remove(&found->link);
    LIST_EACH (link, &found->indexes)
        set_listed(index_at(link), false);
    pthread_mutex_unlock(&catalogue->lock);

    /* Unlinked first, because a search on another loop may hold an index beyond this list's end. */
    LIST_EACH (link, &found->indexes) {
        list_remove(link);
        index_release(index_at(link));
    }
    free(found);
}

/* ---- Changes ---- */

uint64_t catalogue_next_sequence(struct catalogue *catalogue)
{
    return ++catalogue->last_sequence;
}

void index_commit(struct index *index, bool is_empty)
{
    pthread_mutex_lock(&index->catalogue->lock);
    index->is_empty = is_empty;
    index->sequence = catalogue_next_sequence(index->catalogue);
    list_append(&index->catalogue->committed, &index->in_catalogue);
    pthread_mutex_unlock(&index->catalogue->lock);
}

/* A slow build must not undo a later change. But its points must not be lost to an empty index. */
static void supersede(struct catalogue *catalogue, struct owner_id owner, const char *name,
                      uint64_t sequence, bool by_empty)
{
    LIST_EACH (link, &catalogue->committed) {
        struct index *slow = index_at(link);
        if (slow->sequence < sequence && owner_equals(slow->owner, owner) &&
            strcmp(slow->name, name) == 0 && (slow->is_empty || !by_empty))
            slow->superseded = true;
    }
}

/* Makes the name lead to the index, or with NULL to nothing. */
static void change(struct catalogue *catalogue, struct owner_id owner, const char *name,
                   uint64_t sequence, struct index *index)
{
    pthread_mutex_lock(&catalogue->lock);
    supersede(catalogue, owner, name, sequence, index != NULL && index->is_empty);
    struct refusal *refusal = refusal_of(catalogue, owner, name);
    if (refusal != NULL) {
        list_remove(&refusal->link);
        catalogue->stats.refusals--;
    }
    struct index *old = catalogue_look_up(catalogue, owner, name);
    if (old != NULL) {
        list_remove(&old->in_catalogue);
        set_listed(old, false);
    }
    struct list *indexes = indexes_of(catalogue, owner);
    if (index != NULL && indexes != NULL) {
        list_remove(&index->in_catalogue);
        list_append(place_of(indexes, name), &index->in_catalogue);
        set_listed(index, true);
        index->references++;
    }
    pthread_mutex_unlock(&catalogue->lock);

    free(refusal);
    if (old != NULL)
        index_release(old);
}

void index_publish(struct index *index)
{
    change(index->catalogue, index->owner, index->name, index->sequence, index);
}

void catalogue_drop(struct catalogue *catalogue, struct owner_id owner, const char *name,
                    uint64_t sequence)
{
    change(catalogue, owner, name, sequence, NULL);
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
    catalogue->stats.refusals++;
    pthread_mutex_unlock(&catalogue->lock);
    return true;
}
