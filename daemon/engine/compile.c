#include "daemon/engine/compile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "kernels/sources.h"

/* A walk through fewer is over before a flush has begun. */
#define FEWEST_LEAVES 8
/* A driver keeps some of a work-group's local memory for itself. */
#define RESERVED_MEMORY 1024

static const struct source route = {
    kernel_query_sort, {"rotate_queries", "query_histogram", "prefix_sum", "query_scatter"}, false};
static const struct source buffers = {kernel_bucket, {"bucket_offsets", "bucket_scatter"}, false};
static const struct source filter_exact = {kernel_filter_exact, {"flush_filter"}, false};
static const struct source filter_halves = {kernel_filter_f16, {"flush_filter"}, true};
static const struct source pack_halves = {kernel_pack_f16, {"pack_f16"}, false};
static const struct source narrow = {kernel_select_narrow, {"select_narrow"}, false};
static const struct source sort = {kernel_sort, {"sort_rows"}, false};
static const struct source chart = {kernel_histogram, {"column_histogram"}, false};
static const struct source match = {
    kernel_match,
    {"match_init", "match_histogram", "match_count", "match_list", "match_prescore"},
    false};
static const struct source summon = {kernel_chunk_route, {"mark_chunks", "gather_queries"}, false};

/* The kernels that differ between a GPU and a CPU. */
struct family {
    struct source walk, enlist, merge;
    struct source count, pairs, fill, census;
};

static const struct family lanes = {
    {kernel_traverse_warp, {"knn_traverse"}, true},
    {kernel_collect_warp, {"knn_collect"}, true},
    {kernel_refine_warp, {"knn_refine"}, true},
    {kernel_range_count, {"range_count"}, true},
    {kernel_pair_count, {"pair_count"}, true},
    {kernel_range_list, {"range_list"}, true},
    {kernel_select_tree, {"select_init", "select_histogram"}, true},
};
static const struct family vectors = {
    {kernel_traverse_simd, {"knn_traverse"}, false},
    {kernel_collect_simd, {"knn_collect"}, false},
    {kernel_refine_simd, {"knn_refine"}, false},
    {kernel_range_count, {"range_count"}, false},
    {kernel_pair_count, {"pair_count"}, false},
    {kernel_range_list, {"range_list"}, false},
    {kernel_select_tree, {"select_init", "select_histogram"}, false},
};

size_t frames_size(const struct tree_shape *shape)
{
    return scalar_size(shape->type) * (shape->dimensions + 1) * shape->leaves;
}

size_t halves_size(const struct tree_shape *shape)
{
    return sizeof(cl_uint4) * F16_STEPS(shape->dimensions) * TILE * shape->tiles;
}

enum filter toolkit_filter(const struct device_info *device, const struct tree_shape *shape,
                           const struct strategy *strategy)
{
    const struct tuning *tuning = backend_tuning(strategy->backend);
    if (!tristate_resolve(strategy->flushing, shape->leaves >= FEWEST_LEAVES &&
                                                  shape->dimensions >= tuning->flush_dimensions))
        return FILTER_NONE;
    if (!tree_is_euclidean(shape))
        return FILTER_EXACT;
    bool worthwhile =
        shape->dimensions >= tuning->f16_dimensions && halves_size(shape) <= device->largest_buffer;
    return tristate_resolve(strategy->halves, worthwhile) ? FILTER_F16 : FILTER_EXACT;
}

/* What the programs are compiled for. */
struct target {
    struct program_set *programs;
    struct device *device;
    const struct tree_shape *shape;
    const struct family *family;
    bool ptx;
    struct error *error;
    uint64_t *key; /* unless it is NULL, they are only added to this hash */
};

static struct target target_of(struct program_set *programs, struct device *device,
                               const struct tree_shape *shape, const struct strategy *strategy,
                               struct error *error)
{
    return (struct target){
        .programs = programs,
        .device = device,
        .shape = shape,
        .family = strategy->backend == BACKEND_VECTOR ? &vectors : &lanes,
        .ptx = strategy->backend == BACKEND_PTX,
        .error = error,
    };
}

/* Gets the first kernel of a source. */
static bool get_tool(const struct target *target, struct tool *tool, const struct source *source,
                     const struct grid *grid, const char *defines)
{
    bool fragile = source->has_lanes && target->device->info.fragile_barriers;
    char all[256];
    snprintf(all, sizeof all, "-DGROUP=%u %s%s", grid->group, defines,
             fragile ? " -cl-opt-disable" : "");
    *tool = (struct tool){.grid = grid};
    if (target->key != NULL) {
        uint64_t key = program_key(target->device, source, all);
        *target->key = XXH3_64bits_withSeed(&key, sizeof key, *target->key);
        return true;
    }
    tool->program = program_get(target->programs, target->device, source, all, target->error);
    return tool->program != NULL;
}

/* Another kernel of the same program, if that has been got. */
static struct tool sibling(struct tool tool, const char *name)
{
    tool.kernel = tool.program != NULL ? program_kernel(tool.program, name) : 0;
    return tool;
}

/* For a source that knows the shape of a tree. One that reads no boxes serves rotated trees too. */
static bool get_searcher(const struct target *target, struct tool *tool,
                         const struct source *source, const struct grid *grid, uint32_t shallow,
                         uint32_t depth)
{
    const struct tree_shape *shape = target->shape;
    bool reads_boxes = source != &target->family->merge && source != &filter_exact &&
                       source != &filter_halves && source != &pack_halves;
    bool rotated = shape->rotated && reads_boxes;
    bool resumable = shape->chunked && source == &lanes.walk;
    char defines[200];
    snprintf(defines, sizeof defines,
             "-DF64=%d -DDIMENSIONS=%u -DNORM=%d -DPERIODIC=%d -DROTATED=%d -DAXES=%u -DVECTOR=%d "
             "-DPTX=%d -DK_CLASS_BELOW=%u -DK_CLASS=%u -DRESUMABLE=%d",
             shape->type == SCALAR_F64, shape->dimensions, shape->norm, shape->periodic, rotated,
             rotated ? shape->axes : shape->dimensions, target->family == &vectors, target->ptx,
             shallow, depth, resumable);
    return get_tool(target, tool, source, grid, defines);
}

static const struct grid *widened(const struct grid *usual, const struct grid *wide, bool is_wide)
{
    return is_wide && wide->group > 0 ? wide : usual;
}

static bool get_router(const struct target *target, struct tool *tool, const struct tuning *tuning)
{
    char defines[64];
    snprintf(defines, sizeof defines, "-DF64=%d -DBINS=%u", target->shape->type == SCALAR_F64,
             1U << tuning->route_levels);
    return get_tool(target, tool, &route, &tuning->route, defines);
}

static bool get_routing(struct toolkit *toolkit, const struct target *target)
{
    bool ok = get_router(target, &toolkit->rotate, toolkit->tuning);
    toolkit->histogram = sibling(toolkit->rotate, "query_histogram");
    toolkit->scan = sibling(toolkit->rotate, "prefix_sum");
    toolkit->scatter = sibling(toolkit->rotate, "query_scatter");
    return ok;
}

static bool get_depths(struct toolkit *toolkit, const struct target *target)
{
    const struct depth *k_classes = toolkit->tuning->k_classes;
    bool wide = target->shape->dimensions >= WIDE_DIMENSIONS, ok = true;
    for (int i = 0; ok && i < MAX_K_CLASSES && k_classes[i].k > 0; i++) {
        uint32_t shallow = i > 0 ? k_classes[i - 1].k : 0;
        ok = get_searcher(target, &toolkit->walks[i], &target->family->walk,
                          widened(&k_classes[i].grid, &k_classes[i].wide_walk, wide), shallow,
                          k_classes[i].k) &&
             (toolkit->filter_kind == FILTER_NONE ||
              get_searcher(target, &toolkit->merges[i], &target->family->merge, &k_classes[i].grid,
                           shallow, k_classes[i].k));
    }
    return ok;
}

static bool get_rounds(struct toolkit *toolkit, const struct target *target)
{
    const struct tuning *tuning = toolkit->tuning;
    bool quantised = toolkit->filter_kind == FILTER_F16;
    bool wide = F16_STEPS(target->shape->dimensions) >= WIDE_STEPS;
    const struct grid *grid = quantised
                                  ? widened(&tuning->f16_filter, &tuning->wide_f16_filter, wide)
                                  : &tuning->exact_filter;
    bool ok =
        get_searcher(target, &toolkit->enlist, &target->family->enlist, &tuning->enlist, 0, 0) &&
        get_tool(target, &toolkit->allot, &buffers, &tuning->buffers, "") &&
        get_searcher(target, &toolkit->filter, quantised ? &filter_halves : &filter_exact, grid, 0,
                     0) &&
        (!quantised ||
         get_searcher(target, &toolkit->pack, &pack_halves, &tuning->f16_filter, 0, 0));
    toolkit->seat = sibling(toolkit->allot, "bucket_scatter");
    return ok;
}

static bool get_walking(struct toolkit *toolkit, const struct target *target)
{
    return get_routing(toolkit, target) && get_depths(toolkit, target) &&
           (toolkit->filter_kind == FILTER_NONE || get_rounds(toolkit, target));
}

static bool get_summoning(struct toolkit *toolkit, const struct target *target)
{
    bool ok = get_searcher(target, &toolkit->survey, &summon, &toolkit->tuning->summon, 0, 0);
    toolkit->summon = sibling(toolkit->survey, "gather_queries");
    return ok;
}

bool toolkit_get(struct toolkit *toolkit, struct device *device, const struct tree_shape *shape,
                 const struct strategy *strategy, struct error *error)
{
    *toolkit = (struct toolkit){
        .tuning = backend_tuning(strategy->backend),
        .filter_kind = toolkit_filter(&device->info, shape, strategy),
    };
    const struct target target = target_of(&toolkit->programs, device, shape, strategy, error);
    return get_walking(toolkit, &target);
}

bool toolkit_add_summons(struct toolkit *toolkit, struct device *device,
                         const struct tree_shape *shape, const struct strategy *strategy,
                         struct error *error)
{
    const struct target target = target_of(&toolkit->programs, device, shape, strategy, error);
    return get_summoning(toolkit, &target);
}

static bool get_charting(struct kit *kit, const struct target *target, const struct tuning *tuning)
{
    enum scalar type = target->shape->type;
    uint64_t memory = MIN(target->device->info.local_memory, tuning->histogram_memory);
    memory -= MIN(memory, RESERVED_MEMORY);
    kit->local_results = (uint32_t)(memory / (scalar_size(type) + sizeof(cl_uint)));
    uint64_t frames = (memory - MIN(memory, BIN_CACHE_OVERHEAD)) / CACHED_PAGE_SIZE;
    bool periodic = target->shape->periodic;
    char usual[48], spilled[64];
    snprintf(usual, sizeof usual, "-DF64=%d -DPERIODIC=%d -DSPILLED=0", type == SCALAR_F64,
             periodic);
    snprintf(spilled, sizeof spilled, "-DF64=%d -DPERIODIC=%d -DSPILLED=1 -DCACHED_PAGES=%uU",
             type == SCALAR_F64, periodic, (unsigned)MAX(frames, 1));
    return get_tool(target, &kit->tour, &chart, &tuning->chart, usual) &&
           get_tool(target, &kit->spill, &chart, &tuning->chart, spilled);
}

static bool get_ranking(struct kit *kit, const struct target *target, const struct tuning *tuning,
                        bool narrows)
{
    const char *type = target->shape->type == SCALAR_F64 ? "-DF64=1" : "-DF64=0";
    return get_tool(target, &kit->short_sort, &sort, &tuning->short_sort, type) &&
           get_tool(target, &kit->long_sort, &sort, &tuning->long_sort, type) &&
           (!narrows || get_tool(target, &kit->narrow, &narrow, &tuning->buffers, type));
}

static bool get_listing(struct kit *kit, const struct target *target, const struct tuning *tuning,
                        bool narrows)
{
    return get_searcher(target, &kit->tour, &target->family->fill, &tuning->tour, 0, 0) &&
           get_ranking(kit, target, tuning, narrows);
}

static bool get_selecting(struct kit *kit, const struct target *target, const struct tuning *tuning)
{
    bool ok = get_listing(kit, target, tuning, true) &&
              get_searcher(target, &kit->aim, &target->family->census, &tuning->tour, 0, 0);
    kit->census = sibling(kit->aim, "select_histogram");
    return ok;
}

/* More than the rest of the local memory that match.cl takes. */
#define BESIDE_COUNTERS (8 << 10)

static bool get_matching(struct kit *kit, const struct target *target, const struct tuning *tuning)
{
    uint64_t memory = target->device->info.local_memory;
    uint32_t words = tuning->match_words;
    while (words > 1 && words * sizeof(cl_uint) + BESIDE_COUNTERS > memory)
        words /= 2;
    char defines[64];
    snprintf(defines, sizeof defines, "-DF64=0 -DWORDS=%uU", words);
    struct tool router = {0};
    bool ok = get_tool(target, &kit->aim, &match, &tuning->match, defines) &&
              get_ranking(kit, target, tuning, true) && get_router(target, &router, tuning);
    kit->census = sibling(kit->aim, "match_histogram");
    kit->count = sibling(kit->aim, "match_count");
    kit->tour = sibling(kit->aim, "match_list");
    kit->prescore = sibling(kit->aim, "match_prescore");
    kit->scan = sibling(router, "prefix_sum");
    return ok;
}

static bool get_errand(struct kit *kit, const struct op *op, const struct target *target,
                       const struct tuning *tuning)
{
    switch (op->id) {
    case OP_KNN:
        return true; /* the toolkit has it all */
    case OP_KNN_SELECT:
        return get_selecting(kit, target, tuning);
    case OP_RANGE_COUNT:
        return get_searcher(target, &kit->tour, &target->family->count, &tuning->tour, 0, 0);
    case OP_RANGE_LIST:
        return get_listing(kit, target, tuning, false);
    case OP_PAIR_COUNT:
        return get_searcher(target, &kit->tour, &target->family->pairs, &tuning->pairs, 0, 0);
    case OP_HISTOGRAM:
        return get_charting(kit, target, tuning);
    case OP_MATCH:
        return get_matching(kit, target, tuning);
    case OP_COUNT:
        break;
    }
    abort();
}

bool kit_get(struct kit *kit, const struct op *op, struct device *device,
             const struct tree_shape *shape, const struct strategy *strategy, struct error *error)
{
    const struct target target = target_of(&kit->programs, device, shape, strategy, error);
    return get_errand(kit, op, &target, backend_tuning(strategy->backend));
}

uint64_t variant_key(struct device *device, const struct variant *variant)
{
    uint64_t key = XXH3_64bits_withSeed(KNND_VERSION, strlen(KNND_VERSION),
                                        variant->op + OP_COUNT * device->info.number);
    struct target target = target_of(NULL, device, &variant->shape,
                                     &(struct strategy){.backend = variant->backend}, NULL);
    target.key = &key;
    struct toolkit toolkit = {.tuning = backend_tuning(variant->backend),
                              .filter_kind = variant->filter};
    if (variant->op == OP_KNN)
        get_walking(&toolkit, &target);
    if (variant->shape.chunked && op_has(ops[variant->op], IN_POINTS))
        get_summoning(&toolkit, &target);
    get_errand(&(struct kit){0}, ops[variant->op], &target, toolkit.tuning);
    return key;
}
