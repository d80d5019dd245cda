/* Compiling an op's kernels for one kind of index on one device, and finding them to launch. */
#ifndef DAEMON_ENGINE_COMPILE_H
#define DAEMON_ENGINE_COMPILE_H

#include "daemon/engine/batch.h"
#include "daemon/engine/opencl/program.h"
#include "daemon/engine/strategy.h"
#include "kernels/embedded.h"

/* The first test of points against many queries, in a flush or a flat scan. */
enum filter {
    FILTER_NONE, /* there is no flush */
    FILTER_EXACT,
    FILTER_F16,
    FILTER_INT8, /* that of every flat index */
};

/* All that decides which programs serve an op. It has no pointer, so a subprocess can take it. */
struct variant {
    enum op_id op;
    enum backend backend;
    enum filter filter;
    /* Its sizes do not count. For an index without points it has only a type: that of the keys. */
    struct tree_shape shape;
};

/* A hash of those programs, and of the device, its driver and our release. It compiles nothing. */
uint64_t variant_key(struct device *device, const struct variant *variant);

struct verifier {
    /* Whether a variant may serve on a device. If so, a driver that finishes compiling at a
     * kernel's first launch has done that. Any thread may ask, and may have to wait. */
    bool (*verify)(struct verifier *verifier, struct device *device, const struct variant *variant,
                   struct error *error);
};

/* A compiled kernel, and how many work-groups it gets. */
struct kernel {
    const struct signature *signature;
    struct device_program *program;
    struct grid grid;
};

#define MAX_OP_KERNELS 24

/* All that one variant launches. Zeroed is empty. */
struct op_kernels {
    struct program_set programs;
    unsigned count;
    struct kernel all[MAX_OP_KERNELS];
};

/* Compiles whatever is not yet compiled. The verifier, unless it is NULL, is asked first, as the
 * compiler may crash too. The `programs` must be released, even after a failure. */
bool op_kernels_compile(struct op_kernels *kernels, struct device *device,
                        const struct variant *variant, struct verifier *verifier,
                        struct error *error);

/* The kernel must have been compiled, at least `build` + 1 times. */
const struct kernel *op_kernels_find(const struct op_kernels *kernels,
                                     const struct signature *signature, unsigned build);

/* Enqueues one of the kernels over that many elements. */
bool op_kernels_launch(const struct op_kernels *kernels, cl_command_queue queue, size_t elements,
                       struct kernel_call call, struct error *error);

/* ---- For an op's compile() ---- */

struct compilation {
    struct op_kernels *kernels;
    struct device *device;
    const struct variant *variant;
    const struct tuning *tuning;
    struct error *error;
    uint64_t *key; /* unless this is NULL, programs are only added to this hash */
};

/* Adds the kernels of a source, compiled with GROUP and the defines that `format` makes. */
__attribute__((format(printf, 4, 5))) bool compile(const struct compilation *compilation,
                                                   const struct source *source, struct grid grid,
                                                   const char *format, ...);

/* As compile(), with the defines of kernels/lib/search.h and the backend's before `defines`. */
bool compile_for_tree(const struct compilation *compilation, const struct source *source,
                      struct grid grid, const char *defines);

/* As compile_for_tree(), for a source that reads no boxes, and so serves rotated trees too. */
bool compile_for_tiles(const struct compilation *compilation, const struct source *source,
                       struct grid grid, const char *defines);

/* Adds the kernels that sort a batch's queries, of which prefix_sum has other uses. */
bool compile_query_sort(const struct compilation *compilation);

static inline bool compiles_f64(const struct compilation *compilation)
{
    return compilation->variant->shape.type == SCALAR_F64;
}

#endif
