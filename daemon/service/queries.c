#include "daemon/service/queries.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/service/fields.h"

static bool count_own_rows(struct queries *queries, const Knnd__Query *query, struct error *error)
{
    uint32_t available = queries->index->data.tree->rows;
    if (query->first_row > available || query->own_rows > available - query->first_row)
        return FAIL(error, ERROR_INVALID,
                    "index '%s' has %u rows, so not %u of them from row %" PRIu64,
                    queries->index->name, available, query->own_rows, query->first_row);
    queries->count = query->own_rows;
    return true;
}

static bool find_given(struct queries *queries, const Knnd__Query *query, struct given *given,
                       struct error *error)
{
    const struct index *index = queries->index;
    uint32_t columns = space_columns(&index->data.space);
    bool has_any = query->source_case == KNND__QUERY__SOURCE_COORDINATES;
    ProtobufCBinaryData coordinates = has_any ? query->coordinates : (ProtobufCBinaryData){0};
    if (query->dimensions != columns)
        return FAIL(error, ERROR_INVALID, "the queries have %u dimensions, but index '%s' has %u",
                    query->dimensions, index->name, columns);
    if (!type_from_wire(query->dtype, &given->type, error) ||
        !rows_from_wire(&coordinates, columns * scalar_size(given->type), &given->count, error))
        return false;
    given->values = coordinates.data;
    queries->count = (uint32_t)given->count;
    return true;
}

bool queries_init(struct queries *queries, const struct index *index, const Knnd__Query *query,
                  struct given *given, struct error *error)
{
    *queries = (struct queries){
        .index = index,
        .first_row = query->first_row,
        .are_own = query->source_case == KNND__QUERY__SOURCE_OWN_ROWS,
    };
    *given = (struct given){.first = query->first_row};
    return queries->are_own ? count_own_rows(queries, query, error)
                            : find_given(queries, query, given, error);
}

size_t queries_size(const struct queries *queries)
{
    return queries->are_own ? 0 : queries->count * tree_row_size(&queries->index->data.tree->shape);
}

bool queries_take(struct queries *queries, struct given given, void *room, struct error *error)
{
    queries->points = room;
    if (space_store(&queries->index->data.space, given, room, error) == given.count)
        return true;
    error_wrap(error, "bad query");
    return false;
}

void queries_copy(const struct queries *queries, size_t first, size_t count, void *points)
{
    const struct tree *tree = queries->index->data.tree;
    size_t row_size = tree_row_size(&tree->shape);
    if (queries->are_own)
        tree_read_rows(tree, queries->first_row + first, count, points);
    else
        memcpy(points, queries->points + first * row_size, count * row_size);
}
