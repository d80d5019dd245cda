#include "daemon/service/search.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/service/lease.h"
#include "daemon/service/reply.h"

/* Coordinates are checked and converted this many at a time, while they are in the cache. */
#define BLOCK_VALUES 2048

struct search {
    struct task task;
    struct desk *desk;
    struct lease *lease;
    struct demand demand;
    uint64_t first_row;
    uint32_t queries, answered;
    uint32_t row_bytes; /* the most that a query adds to a piece */
    bool self_join, with_keys;
    bool failed;
    /* Made and freed on the loop, because malloc is slow with another thread's memory. */
    struct frame *piece;
    double coordinates[]; /* in the index's type */
};

static struct search *search_of(struct task *task)
{
    return CONTAINER_OF(task, struct search, task);
}

/* ---- On a runner ---- */

void search_fill(struct demand *demand)
{
    const struct search *search = CONTAINER_OF(demand, struct search, demand);
    const struct tree *tree = demand->index->tree;
    if (search->self_join)
        tree_read_rows(tree, demand->ask.first_own, demand->slice.queries,
                       demand->slice.coordinates);
    else
        memcpy(demand->slice.coordinates,
               (const char *)search->coordinates + search->answered * tree_row_size(&tree->shape),
               demand->slice.queries * tree_row_size(&tree->shape));
}

/* Counts each row's neighbours and closes the gaps that short rows leave. Returns the total. */
static size_t close_ranks(const struct search *search, uint32_t *counts, uint32_t *ids, char *keys)
{
    const struct demand *demand = &search->demand;
    const struct tree *tree = demand->index->tree;
    size_t key_size = scalar_size(tree->shape.type);
    size_t total = 0;
    for (size_t query = 0; query < demand->slice.queries; query++) {
        size_t first = query * demand->ask.k;
        bool skipped = search->self_join && !tree_has_row(tree, demand->ask.first_own + query);
        uint32_t count = skipped ? 0 : demand->ask.k;
        while (count > 0 && ids[first + count - 1] == NO_ID)
            count--;
        if (total < first) {
            memmove(ids + total, ids + first, count * sizeof *ids);
            memmove(keys + total * key_size, keys + first * key_size, count * key_size);
        }
        counts[query] = count;
        total += count;
    }
    return total;
}

static void pack_piece(struct search *search, struct piece piece)
{
    piece.index = search->demand.index;
    piece.first_row = search->first_row + search->answered;
    piece.with_keys = search->with_keys;
    search->answered += (uint32_t)piece.rows;
    reply_neighbours(search->piece, search->task.id, search->answered < search->queries, &piece);
}

struct task *search_answer(struct demand *demand, struct batch *batch,
                           struct search_scratch *scratch)
{
    struct search *search = CONTAINER_OF(demand, struct search, demand);
    size_t key_size = scalar_size(demand->index->tree->shape.type);
    uint32_t *ids = batch->ids + demand->slice.first_result;
    char *keys = (char *)batch->keys + demand->slice.first_result * key_size;
    pack_piece(search, (struct piece){
                           .rows = demand->slice.queries,
                           .results = close_ranks(search, scratch->counts, ids, keys),
                           .counts = scratch->counts,
                           .ids = ids,
                           .keys = keys,
                       });
    return &search->task;
}

struct task *search_fail(struct demand *demand, const struct error *error)
{
    struct search *search = CONTAINER_OF(demand, struct search, demand);
    search->failed = true;
    free(search->piece);
    search->piece = reply_error(search->task.id, error);
    search->desk->service->counters.failed_requests++;
    return &search->task;
}

/* ---- On the loop ---- */

static size_t piece_room(const struct search *search)
{
    return PIECE_ENVELOPE + (size_t)search->demand.queries * search->row_bytes;
}

static void depart(struct task *task)
{
    struct search *search = search_of(task);
    struct demand *demand = &search->demand;
    demand->queries = MIN(search->queries - search->answered, PIECE_BYTES / search->row_bytes);
    demand->resumed = search->answered > 0;
    demand->ask.first_own =
        search->self_join ? (uint32_t)search->first_row + search->answered : NO_ID;

    search->piece = malloc(sizeof(struct frame) + piece_room(search));
    if (search->piece == NULL) {
        struct error error;
        error_no_memory(&error);
        task_post(search_fail(demand, &error));
    } else if (search->queries == 0) {
        pack_piece(search, (struct piece){0});
        task_post(task);
    } else {
        list_append(&search->desk->demands, &demand->link);
    }
}

static bool recall(struct task *task)
{
    struct search *search = search_of(task);
    desk_flush(search->desk);
    return feed_remove(&search->desk->service->feed, &search->demand);
}

static struct frame *arrive(struct task *task, bool *more)
{
    struct search *search = search_of(task);
    struct frame *piece = search->piece;
    search->piece = NULL;
    *more = !search->failed && search->answered < search->queries;
    if (search->failed || piece->size + PIECE_ENVELOPE >= piece_room(search))
        return piece;
    /* The backlog counts only what a frame holds, so it must not keep room to spare. */
    struct frame *trimmed = realloc(piece, sizeof *piece + piece->size);
    return trimmed != NULL ? trimmed : piece;
}

static void destroy(struct task *task)
{
    struct search *search = search_of(task);
    lease_release(search->lease);
    free(search->piece);
    free(search);
}

static const struct task_kind search_kind = {depart, recall, arrive, destroy};

static double max_distance_of(const Knnd__Query *query)
{
    return query->reach_case == KNND__QUERY__REACH_MAX_DISTANCE ? query->max_distance : INFINITY;
}

static bool check_options(const Knnd__Query *query, const struct index *index, struct error *error)
{
    if (query->generation != 0 && query->generation != index->generation)
        return FAIL(error, ERROR_STALE,
                    "index '%s' was replaced: it is generation %016" PRIx64 ", not %016" PRIx64,
                    index->name, index->generation, query->generation);
    if (query->question_case != KNND__QUERY__QUESTION_K || query->k == 0)
        return FAIL(error, ERROR_INVALID, "k must be at least 1");
    if (query->k > MAX_K)
        return FAIL(error, ERROR_LIMIT, "k is %u, above the limit of %u", query->k, MAX_K);
    if (!(max_distance_of(query) >= 0))
        return FAIL(error, ERROR_INVALID, "the maximum distance must be 0 or more, not %g",
                    query->max_distance);
    return true;
}

static bool check_own_rows(const Knnd__Query *query, const struct index *index, size_t *rows,
                           struct error *error)
{
    uint32_t available = index->tree->rows;
    if (query->first_row > available || query->own_rows > available - query->first_row)
        return FAIL(error, ERROR_INVALID,
                    "index '%s' has %u rows, so not %u of them from row %" PRIu64, index->name,
                    available, query->own_rows, query->first_row);
    *rows = query->own_rows;
    return true;
}

static ProtobufCBinaryData coordinates_of(const Knnd__Query *query)
{
    bool given = query->source_case == KNND__QUERY__SOURCE_COORDINATES;
    return given ? query->coordinates : (ProtobufCBinaryData){0};
}

static bool check_coordinates(const Knnd__Query *query, const struct index *index,
                              enum scalar *type, size_t *rows, struct error *error)
{
    const struct tree_shape *shape = &index->tree->shape;
    ProtobufCBinaryData coordinates = coordinates_of(query);
    if (query->dimensions != shape->dimensions)
        return FAIL(error, ERROR_INVALID, "the queries have %u dimensions, but index '%s' has %u",
                    query->dimensions, index->name, shape->dimensions);
    return type_from_wire(query->type, type, error) &&
           rows_from_wire(&coordinates, shape->dimensions * scalar_size(*type), rows, error);
}

/* Checks the coordinates, which are of `type` and may not be aligned, as it copies them in. */
static bool take_coordinates(struct search *search, enum scalar type, ProtobufCBinaryData given,
                             struct error *error)
{
    const struct tree_shape *shape = &search->demand.index->tree->shape;
    size_t size = scalar_size(type);
    double unconverted[BLOCK_VALUES];
    for (size_t first = 0; first * size < given.len; first += BLOCK_VALUES) {
        size_t count = MIN(given.len / size - first, BLOCK_VALUES);
        void *kept = (char *)search->coordinates + first * scalar_size(shape->type);
        void *block = type == shape->type ? kept : unconverted;
        memcpy(block, given.data + first * size, count * size);

        size_t at = scalar_find_invalid(shape->type, type, block, count);
        if (at < count) {
            scalar_explain_invalid(shape->type, scalar_get(type, block, at),
                                   search->first_row + (first + at) / shape->dimensions,
                                   (first + at) % shape->dimensions, error);
            error_wrap(error, "bad query");
            return false;
        }
        if (block != kept)
            scalar_convert(shape->type, kept, type, block, count);
    }
    return true;
}

static struct search *create_for(struct index *index, const Knnd__Query *query, struct error *error)
{
    const struct tree_shape *shape = &index->tree->shape;
    bool self_join = query->source_case == KNND__QUERY__SOURCE_OWN_ROWS;
    enum scalar type = shape->type;
    size_t rows;
    if (!check_options(query, index, error) ||
        !(self_join ? check_own_rows(query, index, &rows, error)
                    : check_coordinates(query, index, &type, &rows, error)))
        return NULL;

    size_t values = self_join ? 0 : rows * shape->dimensions;
    size_t key_size = scalar_size(shape->type);
    size_t row_bytes =
        sizeof(uint32_t) + query->k * (sizeof(uint32_t) + key_size * (query->with_keys ? 2 : 1));
    struct search *search = malloc(sizeof *search + values * key_size);
    if (search == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *search = (struct search){
        .task.kind = &search_kind,
        .task.cost = values * key_size + MIN(rows * row_bytes, PIECE_BYTES),
        .demand.index = index,
        .demand.ask = {.k = query->k, .reach = key_within(shape->type, max_distance_of(query))},
        .first_row = query->first_row,
        .queries = (uint32_t)rows,
        .row_bytes = (uint32_t)row_bytes,
        .self_join = self_join,
        .with_keys = query->with_keys,
    };
    if (take_coordinates(search, type, coordinates_of(query), error))
        return search;
    free(search);
    return NULL;
}

struct task *search_create(struct desk *desk, struct line *line, const Knnd__Query *query,
                           struct error *error)
{
    struct lease *lease = lease_take(desk, query->name, error);
    if (lease == NULL)
        return NULL;
    struct search *search = create_for(lease->index, query, error);
    if (search == NULL) {
        lease_release(lease);
        return NULL;
    }
    search->desk = desk;
    search->lease = lease;
    search->demand.line = line;
    return &search->task;
}
