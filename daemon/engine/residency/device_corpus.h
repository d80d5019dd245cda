/* A corpus on a device, with the kernels that search it. Any thread may use it. */
#ifndef DAEMON_ENGINE_RESIDENCY_DEVICE_CORPUS_H
#define DAEMON_ENGINE_RESIDENCY_DEVICE_CORPUS_H

#include "daemon/engine/compile.h"
#include "daemon/index/inverted/corpus.h"

struct device_corpus {
    struct corpus_shape shape;
    cl_mem parts[CORPUS_PARTS];
    struct kit kit;
};

/* Compiles what it needs. The corpus is borrowed for the shelf's life. */
struct device_corpus *shelf_create(struct device *device, const struct corpus *corpus,
                                   const struct strategy *strategy, struct error *error);

/* NULL is ignored. */
void shelf_destroy(struct device_corpus *shelf);

#endif
