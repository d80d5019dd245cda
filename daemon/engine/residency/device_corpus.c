#include "daemon/engine/residency/device_corpus.h"

#include <stdlib.h>

#define ADMITTING "taking in an index"

static bool move_in(struct device_corpus *shelf, const struct device *device,
                    const struct corpus *corpus, struct error *error)
{
    cl_int status;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    if (!opencl_ok(status, ADMITTING, error))
        return false;
    for (enum corpus_part part = 0; status == CL_SUCCESS && part < CORPUS_PARTS; part++) {
        if (shelf->shape.part_size[part] > 0)
            status = opencl_place(device->context, queue, !device->info.gpu, corpus->parts[part],
                                  shelf->shape.part_size[part], &shelf->parts[part]);
    }
    cl_int ending = clFinish(queue);
    clReleaseCommandQueue(queue);
    return opencl_ok(status, ADMITTING, error) && opencl_ok(ending, ADMITTING, error);
}

struct device_corpus *shelf_create(struct device *device, const struct corpus *corpus,
                                   const struct strategy *strategy, struct error *error)
{
    struct device_corpus *shelf = malloc(sizeof *shelf);
    if (shelf == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *shelf = (struct device_corpus){.shape = corpus->shape};
    const struct tree_shape keys = {.type = MATCH_KEYS};
    if (kit_get(&shelf->kit, &match_op, device, &keys, strategy, error) &&
        move_in(shelf, device, corpus, error))
        return shelf;
    shelf_destroy(shelf);
    return NULL;
}

void shelf_destroy(struct device_corpus *shelf)
{
    if (shelf == NULL)
        return;
    for (int part = 0; part < CORPUS_PARTS; part++)
        opencl_release(shelf->parts[part]);
    program_set_release(&shelf->kit.programs);
    free(shelf);
}
