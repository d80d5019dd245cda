#include "daemon/service/search.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/service/reply.h"

struct search {
    struct task task;
    struct service *service;
    struct demand demand;
    uint64_t first_row;
    uint32_t queries, answered;
    uint32_t piece_queries; /* how many fit in one piece */
    bool self_join, with_keys;
    bool failed;
    struct frame *piece;  /* on its way home */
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

/* The next piece, with no neighbours in it yet. */
static Knnd__Neighbours empty_piece(const struct search *search)
{
    Knnd__Neighbours piece = KNND__NEIGHBOURS__INIT;
    piece.generation = search->demand.index->generation;
    piece.type = type_to_wire(search->demand.index->tree->shape.type);
    piece.first_row = search->first_row + search->answered;
    return piece;
}

static void send_home(struct search *search, Knnd__Neighbours *piece)
{
    search->piece = reply_pack(search->task.id, search->answered < search->queries,
                               KNND__REPLY__BODY_NEIGHBOURS, piece);
    task_post(&search->task);
}

void search_answer(struct demand *demand, struct batch *batch, struct search_scratch *scratch)
{
    struct search *search = CONTAINER_OF(demand, struct search, demand);
    enum scalar type = demand->index->tree->shape.type;
    uint32_t *ids = batch->ids + demand->slice.first_result;
    char *keys = (char *)batch->keys + demand->slice.first_result * scalar_size(type);

    size_t total = close_ranks(search, scratch->counts, ids, keys);
    keys_to_distances(type, scratch->distances, keys, total);

    Knnd__Neighbours piece = empty_piece(search);
    piece.counts =
        (ProtobufCBinaryData){demand->slice.queries * sizeof(uint32_t), (uint8_t *)scratch->counts};
    piece.ids = (ProtobufCBinaryData){total * sizeof *ids, (uint8_t *)ids};
    piece.distances =
        (ProtobufCBinaryData){total * scalar_size(type), (uint8_t *)scratch->distances};
    if (search->with_keys)
        piece.keys = (ProtobufCBinaryData){total * scalar_size(type), (uint8_t *)keys};

    search->answered += demand->slice.queries;
    send_home(search, &piece);
}

void search_fail(struct demand *demand, const struct error *error)
{
    struct search *search = CONTAINER_OF(demand, struct search, demand);
    search->failed = true;
    search->piece = reply_error(search->task.id, error);
    search->service->counters.failed_requests++;
    task_post(&search->task);
}

/* ---- On the loop ---- */

static void depart(struct task *task)
{
    struct search *search = search_of(task);
    if (search->queries == 0) {
        Knnd__Neighbours piece = empty_piece(search);
        send_home(search, &piece);
        return;
    }
    struct demand *demand = &search->demand;
    demand->queries = MIN(search->queries - search->answered, search->piece_queries);
    demand->resumed = search->answered > 0;
    demand->ask.first_own =
        search->self_join ? (uint32_t)search->first_row + search->answered : NO_ID;
    batcher_add(&search->service->batcher, demand);
}

static bool recall(struct task *task)
{
    return batcher_remove(&search_of(task)->service->batcher, &search_of(task)->demand);
}

static struct frame *arrive(struct task *task, bool *more)
{
    struct search *search = search_of(task);
    struct frame *piece = search->piece;
    search->piece = NULL;
    *more = !search->failed && search->answered < search->queries;
    return piece;
}

static void destroy(struct task *task)
{
    struct search *search = search_of(task);
    index_release(search->demand.index);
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
    if (query->k == 0)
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
    if (!type_from_wire(query->type, type, error) ||
        !rows_from_wire(&coordinates, shape->dimensions * scalar_size(*type), rows, error))
        return false;
    if (coordinates.len == 0)
        return true;

    size_t values = *rows * shape->dimensions;
    size_t at = scalar_find_invalid(shape->type, *type, coordinates.data, values);
    if (at < values) {
        scalar_explain_invalid(shape->type, scalar_get(*type, coordinates.data, at),
                               query->first_row + at / shape->dimensions, at % shape->dimensions,
                               error);
        error_wrap(error, "bad query");
    }
    return at == values;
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
        .piece_queries = (uint32_t)(PIECE_BYTES / row_bytes),
        .self_join = self_join,
        .with_keys = query->with_keys,
    };
    scalar_convert(shape->type, search->coordinates, type, coordinates_of(query).data, values);
    return search;
}

struct task *search_create(struct service *service, struct line *line, const Knnd__Query *query,
                           struct error *error)
{
    if (!names_check_index(query->name, error))
        return NULL;
    struct index *index = catalogue_find(&service->catalogue, query->name, error);
    if (index == NULL)
        return NULL;
    struct search *search = create_for(index, query, error);
    if (search == NULL) {
        index_release(index);
        return NULL;
    }
    search->service = service;
    search->demand.line = line;
    return &search->task;
}
