#include "client/cli/items.h"

static bool check_column_values(const struct column_values *amounts, const char *option,
                                const knnd_index *index)
{
    const char *name = knnd_index_name(index);
    if (amounts->count > 0 && knnd_index_dtype(index) != KNND_I64)
        return COMPLAIN("%s is for integers, but index '%s' holds %s", option, name,
                        knnd_dtype_name(knnd_index_dtype(index)));
    return amounts->count <= 1 || amounts->count == knnd_index_dimensions(index) ||
           COMPLAIN("%s has %zu values, but index '%s' has %u columns", option, amounts->count,
                    name, knnd_index_dimensions(index));
}

bool items_check(const struct question *question, const knnd_index *index)
{
    if (question->candidates > 0 && knnd_index_dtype(index) != KNND_TEXT)
        return COMPLAIN("--candidates is for an index that was loaded with --dtype text");
    return check_column_values(&question->tolerances, "--tolerance", index) &&
           check_column_values(&question->weights, "--weights", index);
}

static uint64_t value_for_column(const struct column_values *amounts, uint32_t column,
                                 uint64_t otherwise)
{
    return amounts->count > 0 ? amounts->values[column % amounts->count] : otherwise;
}

static knnd_item item_around(const struct question *question, uint32_t column, int64_t value)
{
    uint64_t tolerance = value_for_column(&question->tolerances, column, 0);
    knnd_item item = {.column = column,
                      .weight = (uint32_t)value_for_column(&question->weights, column, 1)};
    if (__builtin_sub_overflow(value, tolerance, &item.low))
        item.low = INT64_MIN;
    if (__builtin_add_overflow(value, tolerance, &item.high))
        item.high = INT64_MAX;
    return item;
}

void items_attach(struct items *items, const struct question *question, const int64_t *values,
                  size_t rows, uint32_t columns, knnd_query *query)
{
    knnd_item *each = (void *)buffer_reserve(&items->items, rows * columns * sizeof *each);
    uint64_t *starts = (void *)buffer_reserve(&items->starts, (rows + 1) * sizeof *starts);
    for (size_t at = 0; at < rows * columns; at++)
        each[at] = item_around(question, (uint32_t)(at % columns), values[at]);
    for (size_t row = 0; row <= rows; row++)
        starts[row] = row * columns;
    knnd_query_set_items(query, each, starts, rows);
}

void items_free(struct items *items)
{
    free(items->items.bytes);
    free(items->starts.bytes);
}
