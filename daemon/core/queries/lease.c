#include "daemon/core/queries/lease.h"

#include <stdlib.h>
#include <string.h>

static struct index_ref *find_current(struct loop_context *context, struct owner_id owner,
                                      const char *name)
{
    LIST_EACH (link, &context->index_refs) {
        struct index_ref *index_ref = CONTAINER_OF(link, struct index_ref, in_context);
        if (index_ref->index->listed && owner_equals(index_ref->index->owner, owner) &&
            strcmp(index_ref->index->name, name) == 0)
            return index_ref;
    }
    return NULL;
}

static struct index_ref *create(struct loop_context *context, struct owner_id owner,
                                const char *name, struct error *error)
{
    struct index_ref *index_ref = malloc(sizeof *index_ref);
    if (index_ref == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *index_ref =
        (struct index_ref){.index = catalogue_find(&context->core->catalogue, owner, name, error)};
    if (index_ref->index == NULL) {
        free(index_ref);
        return NULL;
    }
    list_append(&context->index_refs, &index_ref->in_context);
    return index_ref;
}

struct index_ref *lease_take(struct loop_context *context, struct owner_id owner, const char *name,
                             struct error *error)
{
    struct index_ref *index_ref = find_current(context, owner, name);
    if (index_ref == NULL && names_check_index(name, error))
        index_ref = create(context, owner, name, error);
    if (index_ref != NULL)
        index_ref->holders++;
    return index_ref;
}

void lease_release(struct index_ref *index_ref)
{
    if (--index_ref->holders > 0)
        return;
    list_remove(&index_ref->in_context);
    index_release(index_ref->index);
    free(index_ref);
}
