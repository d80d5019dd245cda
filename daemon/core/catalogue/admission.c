#include "daemon/core/catalogue/admission.h"

#include "base/log.h"
#include "daemon/index/kdtree/chunk.h"

struct compilation {
    struct engine *engine;
    device_set devices;
    struct tree_shape shape;
};

/* Only a head start: admitting compiles what is missing, and reports any failure. */
static void *prepare_early(void *context)
{
    const struct compilation *compilation = context;
    struct error ignored;
    EACH_DEVICE (device, compilation->devices)
        compilation->engine->prepare(compilation->engine, device, &compilation->shape, &ignored);
    return NULL;
}

/* A device that fails to take it is left out, if the others have room. */
static bool move_in(struct index *index, struct index_size size, struct error *error)
{
    struct engine *engine = index->catalogue->monitor->engine;
    for (;;) {
        unsigned failed_device = MAX_DEVICES;
        index->device_index =
            engine->upload(engine, &index->data, &index->placement, &failed_device, error);
        if (index->device_index != NULL || failed_device == MAX_DEVICES)
            return index->device_index != NULL;
        size.excluded |= device_bit(failed_device);
        if (!index_reserve(index, &size, &(struct error){0}))
            return false;
        log_warning("%s goes without device %u: %s", index->name, failed_device, error->message);
    }
}

static bool make_tree(struct index *index, const struct tree_shape *shape,
                      bool (*make)(void *context, struct error *error), void *context,
                      struct error *error)
{
    const struct placement *placement = &index->placement;
    struct compilation compilation = {
        index->catalogue->monitor->engine, placement->devices,
        placement->chunks > 0 ? chunk_shape(shape, placement->chunk_leaves, 0) : *shape};
    pthread_t compiler;
    bool compiling = pthread_create(&compiler, NULL, prepare_early, &compilation) == 0;
    bool made = make(context, error);
    if (compiling)
        pthread_join(compiler, NULL);
    return made;
}

bool index_load(struct index *index, const struct index_size *size,
                bool (*make)(void *context, struct error *error), void *context,
                struct error *error)
{
    if (!index_reserve(index, size, error))
        return false;
    bool made = make == NULL || (size->shape.kind == &inverted_kind
                                     ? make(context, error)
                                     : make_tree(index, &size->shape.tree, make, context, error));
    if (!made || !move_in(index, *size, error))
        return false;
    if (placement_streams_at_best(&index->placement))
        log_warning("%s does not fit in device memory: it will be streamed, in %u chunks",
                    index->name, index->placement.chunks);
    return true;
}
