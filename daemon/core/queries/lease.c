#include "daemon/core/queries/lease.h"

#include <stdlib.h>
#include <string.h>

static struct lease *find_current(struct desk *desk, struct owner_id owner, const char *name)
{
    LIST_EACH (link, &desk->leases) {
        struct lease *lease = CONTAINER_OF(link, struct lease, in_desk);
        if (lease->index->listed && owner_equals(lease->index->owner, owner) &&
            strcmp(lease->index->name, name) == 0)
            return lease;
    }
    return NULL;
}

static struct lease *create(struct desk *desk, struct owner_id owner, const char *name,
                            struct error *error)
{
    struct lease *lease = malloc(sizeof *lease);
    if (lease == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *lease = (struct lease){.index = catalogue_find(&desk->service->catalogue, owner, name, error)};
    if (lease->index == NULL) {
        free(lease);
        return NULL;
    }
    list_append(&desk->leases, &lease->in_desk);
    return lease;
}

struct lease *lease_take(struct desk *desk, struct owner_id owner, const char *name,
                         struct error *error)
{
    struct lease *lease = find_current(desk, owner, name);
    if (lease == NULL && names_check_index(name, error))
        lease = create(desk, owner, name, error);
    if (lease != NULL)
        lease->holders++;
    return lease;
}

void lease_release(struct lease *lease)
{
    if (--lease->holders > 0)
        return;
    list_remove(&lease->in_desk);
    index_release(lease->index);
    free(lease);
}
