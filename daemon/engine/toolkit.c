#include "daemon/engine/toolkit.h"

#include <stdio.h>

#include "daemon/engine/program.h"
#include "kernels/sources.h"

/* A walk through fewer is over before a flush has begun. */
#define FEWEST_LEAVES 8

static const struct source route = {.text = kernel_route,
                                    .kernels = {"rotate_queries", "histogram", "scan", "scatter"}};
static const struct source walk_lanes = {
    .text = kernel_walk_lanes, .kernels = {"walk", "merge"}, .has_lanes = true};
static const struct source walk_vector = {.text = kernel_walk_vector, .kernels = {"walk", "merge"}};
static const struct source enlist_lanes = {
    .text = kernel_enlist_lanes, .kernels = {"enlist"}, .has_lanes = true};
static const struct source enlist_vector = {.text = kernel_enlist_vector, .kernels = {"enlist"}};
static const struct source buffers = {.text = kernel_buffers, .kernels = {"allot", "seat"}};
static const struct source filter_exact = {.text = kernel_filter_exact, .kernels = {"filter"}};
static const struct source filter_halves = {
    .text = kernel_filter_halves, .kernels = {"filter", "pack"}, .has_lanes = true};

size_t frames_size(const struct tree_shape *shape)
{
    return scalar_size(shape->type) * (shape->dimensions + 1) * shape->leaves;
}

size_t halves_size(const struct tree_shape *shape)
{
    return sizeof(cl_uint4) * HALF_STEPS(shape->dimensions) * TILE * shape->tiles;
}

enum filter toolkit_filter(const struct device_info *device, const struct tree_shape *shape,
                           const struct path *path)
{
    const struct tuning *tuning = walk_tuning(path->walk);
    if (!chosen(path->flushing,
                shape->leaves >= FEWEST_LEAVES && shape->dimensions >= tuning->flush_dimensions))
        return FILTER_NONE;
    bool worthwhile = shape->dimensions >= tuning->half_dimensions &&
                      halves_size(shape) <= device->largest_buffer;
    return chosen(path->halves, worthwhile) ? FILTER_HALVES : FILTER_EXACT;
}

/* What the programs are compiled for. */
struct target {
    struct device *device;
    const struct tree_shape *shape;
    bool ptx;
    struct error *error;
};

/* For a kernel that includes search.h. One that reads no boxes serves rotated trees too. */
static struct program *get_searcher(const struct target *target, const struct source *source,
                                    const struct grid *grid, bool reads_boxes, const char *more)
{
    const struct tree_shape *shape = target->shape;
    bool rotated = reads_boxes && shape->rotated;
    bool fragile = source->has_lanes && target->device->info.fragile_barriers;
    char defines[160];
    snprintf(defines, sizeof defines,
             "-DF64=%d -DDIMENSIONS=%u -DROTATED=%d -DAXES=%u -DPTX=%d -DGROUP=%u %s%s",
             shape->type == SCALAR_F64, shape->dimensions, rotated,
             rotated ? shape->axes : shape->dimensions, target->ptx, grid->group, more,
             fragile ? " -cl-opt-disable" : "");
    return program_get(target->device, source, defines, target->error);
}

static bool get_walks(struct toolkit *toolkit, const struct target *target, bool vector)
{
    const struct tuning *tuning = toolkit->tuning;
    char defines[64];
    snprintf(defines, sizeof defines, "-DF64=%d -DGROUP=%u -DBINS=%u",
             target->shape->type == SCALAR_F64, tuning->route.group, 1U << tuning->route_levels);
    toolkit->route = program_get(target->device, &route, defines, target->error);
    bool ok = toolkit->route != NULL;

    for (int i = 0; ok && i < MAX_DEPTHS && tuning->depths[i].k > 0; i++) {
        snprintf(defines, sizeof defines, "-DSHALLOW=%u -DDEPTH=%u",
                 i > 0 ? tuning->depths[i - 1].k : 0, tuning->depths[i].k);
        toolkit->walks[i] = get_searcher(target, vector ? &walk_vector : &walk_lanes,
                                         &tuning->depths[i].grid, true, defines);
        ok = toolkit->walks[i] != NULL;
    }
    return ok;
}

static bool get_flush(struct toolkit *toolkit, const struct target *target, bool vector)
{
    const struct tuning *tuning = toolkit->tuning;
    char defines[32];
    snprintf(defines, sizeof defines, "-DGROUP=%u", tuning->buffers.group);
    toolkit->buffers = program_get(target->device, &buffers, defines, target->error);
    if (toolkit->buffers == NULL)
        return false;
    toolkit->enlist =
        get_searcher(target, vector ? &enlist_vector : &enlist_lanes, &tuning->enlist, true, "");
    if (toolkit->enlist == NULL)
        return false;
    bool halved = toolkit->filter_kind == FILTER_HALVES;
    bool wide = HALF_STEPS(target->shape->dimensions) >= WIDE_STEPS;
    toolkit->filter_grid = halved ? &tuning->half_filters[wide] : &tuning->exact_filter;
    toolkit->filter = get_searcher(target, halved ? &filter_halves : &filter_exact,
                                   toolkit->filter_grid, false, "");
    return toolkit->filter != NULL;
}

bool toolkit_get(struct toolkit *toolkit, struct device *device, const struct tree_shape *shape,
                 const struct path *path, struct error *error)
{
    *toolkit = (struct toolkit){
        .tuning = walk_tuning(path->walk),
        .filter_kind = toolkit_filter(&device->info, shape, path),
    };
    const struct target target = {device, shape, path->walk == WALK_PTX, error};
    bool vector = path->walk == WALK_VECTOR;
    return get_walks(toolkit, &target, vector) &&
           (toolkit->filter_kind == FILTER_NONE || get_flush(toolkit, &target, vector));
}
