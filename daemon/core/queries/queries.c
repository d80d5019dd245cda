#include "daemon/core/queries/queries.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/server/protobuf/fields.h"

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

static bool find_given(struct queries *queries, const Knnd__Query *query, struct input_rows *given,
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
                  struct input_rows *given, struct error *error)
{
    *queries = (struct queries){
        .index = index,
        .first_row = query->first_row,
        .are_own = query->source_case == KNND__QUERY__SOURCE_OWN_ROWS,
        .skip_invalid = query->skip_invalid,
    };
    *given = (struct input_rows){.first = query->first_row};
    return queries->are_own ? count_own_rows(queries, query, error)
                            : find_given(queries, query, given, error);
}

static size_t point_size(const struct queries *queries)
{
    return tree_row_size(&queries->index->data.tree->shape);
}

size_t queries_size(const struct queries *queries)
{
    size_t flag_size = queries->skip_invalid ? sizeof *queries->invalid : 0;
    return queries->are_own ? 0 : queries->count * (point_size(queries) + flag_size);
}

/* Marks that row as invalid, and stores or marks each that follows. */
static void skip_from(struct queries *queries, struct input_rows given, size_t row, char *room)
{
    const struct space *space = &queries->index->data.space;
    bool *invalid = memset(room + given.count * point_size(queries), 0, given.count);
    queries->invalid = invalid;
    while (row < given.count) {
        invalid[row++] = true;
        row += space_store(space, input_rows_after(given, space, row),
                           room + row * point_size(queries), NULL);
    }
}

bool queries_take(struct queries *queries, struct input_rows given, void *room, struct error *error)
{
    queries->points = room;
    size_t valid = space_store(&queries->index->data.space, given, room, error);
    if (valid == given.count)
        return true;
    if (queries->skip_invalid)
        skip_from(queries, given, valid, room);
    else
        error_wrap(error, "bad query");
    return queries->skip_invalid;
}

/* A walk searches for skipped queries too. It ends soon for a point of the tree, whereas zeros
 * would make it read every unit vector, as all are equally far from those. */
static void replace_skipped(const struct queries *queries, size_t first, size_t count, void *points)
{
    const struct tree *tree = queries->index->data.tree;
    size_t dimensions = tree->shape.dimensions;
    for (size_t i = 0; i < count; i++) {
        if (!queries_is_skipped(queries, first + i))
            continue;
        for (size_t j = 0; j < dimensions; j++)
            scalar_set(tree->shape.type, points, i * dimensions + j,
                       tree->shape.points > 0 ? tree_get(tree, 0, j) : 0);
    }
}

void queries_copy(const struct queries *queries, size_t first, size_t count, void *points)
{
    const struct tree *tree = queries->index->data.tree;
    if (queries->are_own)
        tree_read_rows(tree, queries->first_row + first, count, points);
    else
        memcpy(points, queries->points + first * point_size(queries), count * point_size(queries));
    if (queries->are_own ? tree->shape.points < tree->rows : queries->invalid != NULL)
        replace_skipped(queries, first, count, points);
}
