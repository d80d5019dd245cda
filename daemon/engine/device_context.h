/* A device with all that it needs to serve any index. Any thread may use it. */
#ifndef DAEMON_ENGINE_DEVICE_CONTEXT_H
#define DAEMON_ENGINE_DEVICE_CONTEXT_H

#include "daemon/engine/compile.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/opencl/probe.h"
#include "daemon/engine/residency/uploader.h"
#include "daemon/engine/slot.h"

struct device_context {
    struct device *device;
    struct strategy strategy;
    struct verifier *verifier;
    struct device_caps *caps;
    struct slot *slots[ENGINE_SLOTS];
    struct probe probe;

    /* The annex is for trees in chunks, so most daemons never open it. */
    pthread_mutex_t chunked_lock;
    struct slot *chunked_slots[ENGINE_SLOTS];
    struct uploader *uploaders[UPLOADERS];
};

/* Fills in the traits. It borrows them, the device and the verifier. */
struct device_context *context_create(struct device *device, const struct strategy *strategy,
                                      struct verifier *verifier, struct device_caps *caps,
                                      struct error *error);
void context_destroy(struct device_context *context);

/* Whether the kernels of that op may serve trees of that shape. It must come before they are
 * compiled, as the compiler may crash too. The shape is as for kit_get(). */
bool context_verify(const struct device_context *context, const struct op *op,
                    const struct tree_shape *shape, struct error *error);

/* Verifies and compiles the walk for trees of that shape. */
bool context_prepare(const struct device_context *context, const struct tree_shape *shape,
                     struct error *error);

/* Unless it is open. A roomy one takes larger batches; stations that share a tree must agree. */
bool context_prepare_chunks(struct device_context *context, bool roomy, struct error *error);

#endif
