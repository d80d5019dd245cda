#include "daemon/engine/strategy.h"

#include <string.h>

#include "daemon/engine/batch.h"

#define NO_DIMENSIONS UINT32_MAX
#define TINY_SLICE (32 << 10)

/* Measured on an H100. */
static const struct tuning ptx = {
    .name = "ptx",
    .k_classes = {{.k = 32, .grid = {64, 2, 0}, .wide_walk = {256, 8, 0}},
                  {.k = 128, .grid = {128, 4, 0}},
                  {.k = MAX_KNN_K, .grid = {64, 2, 0}}},
    .query_sort = {1024, 1024, 1024},
    .chunk_route = {256, 256, 0},
    .collect = {128, 4, 0},
    .elementwise = {128, 128, 0},
    .exact_filter = {32, 1, 0},
    .f16_filter = {128, 4, 0},
    .wide_f16_filter = {256, 8, 0},
    .range = {128, 4, 0},
    .short_sort = {32, 1, 0},
    .long_sort = {1024, 1, 1024},
    .queries_per_unit = 64,
    .scan_rate = 20,
    .slice = 1 << 30,
    .low_latency_slice = 32 << 20,
    .least_read = 384,
    .worth_routing = 16384,
    .route_levels = 10,
    .flush_dimensions = 1,
    .f16_dimensions = 5,
    .first_quota = 12,
    .stripes = 8,
    .costs =
        {.query = 34, .pair = 10, .f16_pair = 2.2, .leaf = 30, .rounds = 2e6, .lone_tile = 5500},
};

/* Sizes that any GPU offers. */
static const struct tuning portable = {
    .name = "portable",
    .k_classes = {{.k = 32, .grid = {TILE, 1, 0}},
                  {.k = 128, .grid = {TILE, 1, 0}},
                  {.k = MAX_KNN_K, .grid = {TILE, 1, 0}}},
    .query_sort = {256, 256, 256},
    .chunk_route = {64, 64, 0},
    .collect = {TILE, 1, 0},
    .elementwise = {256, 256, 0},
    .exact_filter = {32, 1, 0},
    .f16_filter = {TILE, 1, 0},
    .range = {TILE, 1, 0},
    .short_sort = {32, 1, 0},
    .long_sort = {256, 1, 1024},
    .queries_per_unit = 32,
    .scan_rate = 5,
    .slice = 100 << 20,
    .low_latency_slice = 10 << 20,
    .least_read = 384,
    .worth_routing = 16384,
    .route_levels = 12,
    .flush_dimensions = 1,
    .f16_dimensions = NO_DIMENSIONS,
    .first_quota = 12,
    .stripes = 8,
    .costs =
        {.query = 40, .pair = 10, .f16_pair = 10, .leaf = 60, .rounds = 1e6, .lone_tile = 2000},
};

/* PoCL would compile again, mid-query, for a grid of 65,535 or more. */
static const struct tuning vector = {
    .name = "vector",
    .k_classes = {{.k = MAX_KNN_K, .grid = {1, 8, 2048}}},
    .query_sort = {1, 512, 64},
    .chunk_route = {1, 512, 2048},
    .collect = {1, 8, 2048},
    .elementwise = {1, 4096, 2048},
    .exact_filter = {1, 1, 2048},
    .f16_filter = {TILE, 1, 0},
    .range = {1, 2, 2048},
    .short_sort = {1, 8, 2048},
    .long_sort = {1, 1, 2048},
    .queries_per_unit = 16,
    .scan_rate = 1,
    .slice = 192 << 20,
    .low_latency_slice = 32 << 20,
    .least_read = 1536,
    .worth_routing = 1024,
    .route_levels = 13,
    .flush_dimensions = 8,
    .f16_dimensions = NO_DIMENSIONS,
    .first_quota = 12,
    .stripes = 2,
    .costs = {.query = 40, .pair = 12, .f16_pair = 12, .leaf = 30, .rounds = 5e3, .lone_tile = 8},
};

static const struct tuning *const tunings[BACKENDS] = {
    [BACKEND_PTX] = &ptx,
    [BACKEND_PORTABLE] = &portable,
    [BACKEND_VECTOR] = &vector,
};

const struct tuning *backend_tuning(enum backend backend)
{
    return tunings[backend];
}

unsigned k_class_for(const struct tuning *tuning, uint32_t k)
{
    unsigned k_class = 0;
    while (k > tuning->k_classes[k_class].k)
        k_class++;
    return k_class;
}

bool backend_runs_on(enum backend backend, const struct device_info *device)
{
    return backend != BACKEND_PTX || device->has_ptx;
}

static bool word_is(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && memcmp(word, name, length) == 0;
}

static bool apply_word(struct strategy *strategy, const struct device_info *device,
                       const char *word, size_t length)
{
    for (enum backend backend = 0; backend < BACKENDS; backend++) {
        if (word_is(word, length, tunings[backend]->name)) {
            strategy->backend = backend;
            return backend_runs_on(backend, device);
        }
    }
    if (word_is(word, length, "sliced")) {
        strategy->slice = TINY_SLICE;
        return true;
    }
    size_t negation = strncmp(word, "un", 2) == 0 ? 2 : 0;
    word += negation;
    length -= negation;
    enum tristate *choice = word_is(word, length, "flat")        ? &strategy->shape_choice.flatness
                            : word_is(word, length, "rotated")   ? &strategy->shape_choice.rotation
                            : word_is(word, length, "routed")    ? &strategy->routing
                            : word_is(word, length, "flushed")   ? &strategy->flushing
                            : word_is(word, length, "quantised") ? &strategy->quantising
                            : word_is(word, length, "spread")    ? &strategy->splitting
                            : word_is(word, length, "built")     ? &strategy->building
                            : word_is(word, length, "converted") ? &strategy->converting
                                                                 : NULL;
    if (choice != NULL)
        *choice = negation > 0 ? TRISTATE_NEVER : TRISTATE_ALWAYS;
    return choice != NULL;
}

bool strategy_choose(struct strategy *strategy, const struct device_info *device, const char *force,
                     struct error *error)
{
    *strategy = (struct strategy){.backend = device->has_ptx ? BACKEND_PTX
                                             : device->gpu   ? BACKEND_PORTABLE
                                                             : BACKEND_VECTOR};
    while (force != NULL && *force != '\0') {
        size_t length = strcspn(force, ",");
        if (!apply_word(strategy, device, force, length))
            return FAIL(error, ERROR_INVALID, "%s has no search path '%.*s'", device->name,
                        (int)length, force);
        force += length + (force[length] == ',');
    }
    struct shape_choice *choice = &strategy->shape_choice;
    bool wants_tree = choice->rotation != TRISTATE_AUTO || strategy->flushing != TRISTATE_AUTO;
    if (wants_tree && choice->flatness == TRISTATE_AUTO)
        choice->flatness = TRISTATE_NEVER;
    return true;
}
