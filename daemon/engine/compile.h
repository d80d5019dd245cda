/* The compiled kernels that search trees of one shape along one path. */
#ifndef DAEMON_ENGINE_COMPILE_H
#define DAEMON_ENGINE_COMPILE_H

#include "daemon/engine/batch.h"
#include "daemon/engine/opencl/program.h"
#include "daemon/engine/strategy.h"
#include "daemon/index/kdtree/tree.h"

/* A kernel, and how to launch it. Its toolkit or kit holds the program. */
struct tool {
    struct program *program;
    unsigned kernel;
    const struct grid *grid;
};

enum filter {
    FILTER_NONE, /* the walk finishes every query */
    FILTER_EXACT,
    FILTER_F16,
};

struct toolkit {
    struct program_set programs;
    const struct tuning *tuning;
    enum filter filter_kind;
    struct tool rotate, histogram, scan, scatter;
    struct tool walks[MAX_K_CLASSES]; /* by the tuning's depths */

    /* Unless there is no filter; `pack` is for FILTER_HALVES alone. */
    struct tool enlist, allot, seat, filter, pack;
    struct tool merges[MAX_K_CLASSES];

    struct tool survey, summon; /* for a map of chunks alone */
};

/* What another op adds to that. */
struct kit {
    struct program_set programs;
    struct tool tour;                  /* that counts, or fills */
    struct tool short_sort, long_sort; /* if it fills */
    struct tool aim, census, narrow;   /* for OP_KNN_SELECT and OP_MATCH */
    struct tool count, scan, prescore; /* for OP_MATCH */

    /* For OP_HISTOGRAM, whose `tour` has room for so many results. */
    uint32_t local_results;
    struct tool spill;
};

/* All that decides which programs serve an op. The shape's sizes do not. */
struct variant {
    enum op_id op;
    enum backend backend;
    enum filter filter;
    struct tree_shape shape; /* as for kit_get() */
};

/* A hash of those programs, and of the device, its driver and our release. It compiles nothing. */
uint64_t variant_key(struct device *device, const struct variant *variant);

struct verifier {
    /* Whether a variant may serve on a device. If so, a driver that finishes compiling at a
     * kernel's first launch has done that. Any thread may ask, and may have to wait. */
    bool (*verify)(struct verifier *verifier, struct device *device, const struct variant *variant,
                   struct error *error);
};

enum filter toolkit_filter(const struct device_info *device, const struct tree_shape *shape,
                           const struct strategy *strategy);

/* The sizes of what FILTER_HALVES adds to a tree. */
size_t frames_size(const struct tree_shape *shape);
size_t halves_size(const struct tree_shape *shape);

/* These compile whatever is not yet compiled. The `programs` must be released, even after a
 * failure. A kit starts zeroed. */
bool toolkit_get(struct toolkit *toolkit, struct device *device, const struct tree_shape *shape,
                 const struct strategy *strategy, struct error *error);
bool toolkit_add_summons(struct toolkit *toolkit, struct device *device,
                         const struct tree_shape *shape, const struct strategy *strategy,
                         struct error *error);
/* For OP_MATCH, the shape has only a type: that of its keys. */
bool kit_get(struct kit *kit, const struct op *op, struct device *device,
             const struct tree_shape *shape, const struct strategy *strategy, struct error *error);

#endif
