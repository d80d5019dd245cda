#include "daemon/service/admission.h"

struct compilation {
    struct engine *engine;
    const struct tree_shape *shape;
};

/* Only a head start: the caller prepares again, and reports any failure. */
static void *prepare_early(void *context)
{
    const struct compilation *compilation = context;
    struct error ignored;
    compilation->engine->prepare(compilation->engine, compilation->shape, &ignored);
    return NULL;
}

bool index_admit(struct index *index, const struct extent *extent,
                 bool (*make_tree)(void *context, struct error *error), void *context,
                 struct error *error)
{
    if (!index_reserve(index, extent, error))
        return false;
    struct engine *engine = index->catalogue->engine;
    struct compilation compilation = {engine, &extent->shape};
    pthread_t compiler;
    bool compiling = pthread_create(&compiler, NULL, prepare_early, &compilation) == 0;
    bool made = make_tree(context, error);
    if (compiling)
        pthread_join(compiler, NULL);

    if (made && engine->prepare(engine, &extent->shape, error))
        index->resident = engine->admit(engine, index->data.tree, error);
    return index->resident != NULL;
}
