#include "daemon/core/queries/lease.h"

#include <stdlib.h>
#include <string.h>

static struct lease *find_current(struct loop_context *context, struct owner_id owner,
                                  const char *name)
{
    LIST_EACH (link, &context->leases) {
        struct lease *lease = CONTAINER_OF(link, struct lease, in_context);
        if (lease->index->listed && owner_equals(lease->index->owner, owner) &&
            strcmp(lease->index->name, name) == 0)
            return lease;
    }
    return NULL;
}

static struct lease *create(struct loop_context *context, struct owner_id owner, const char *name,
                            struct error *error)
{
    struct lease *lease = malloc(sizeof *lease);
    if (lease == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *lease = (struct lease){.index = catalogue_find(&context->core->catalogue, owner, name, error)};
    if (lease->index == NULL) {
        free(lease);
        return NULL;
    }
    list_append(&context->leases, &lease->in_context);
    return lease;
}

struct lease *lease_take(struct loop_context *context, struct owner_id owner, const char *name,
                         struct error *error)
{
    struct lease *lease = find_current(context, owner, name);
    if (lease == NULL && names_check_index(name, error))
        lease = create(context, owner, name, error);
    if (lease != NULL)
        lease->holders++;
    return lease;
}

void lease_release(struct lease *lease)
{
    if (--lease->holders > 0)
        return;
    list_remove(&lease->in_context);
    index_release(lease->index);
    free(lease);
}
