/* The vertices of a PLY file. Every other element is walked through too, because only the end of
 * the file shows that the header's counts are true. */
#include <inttypes.h>
#include <math.h>

#include "client/formats/binary/packed.h"
#include "client/formats/binary/ply_header.h"
#include "client/formats/cell.h"
#include "client/formats/text/records.h"

struct ply {
    struct fixed_rows base; /* whose rows are a vertex's values, without its lists */
    struct ply_header header;
    const struct element *vertices;
    struct records records; /* of ASCII */
};

static bool ends_early(const struct table *table, const struct element *element)
{
    return COMPLAIN("%s: truncated: it ends before the last of the %" PRIu64
                    " of element '%.40s' that its header claims",
                    table->input.name, element->count, element->name);
}

/* ---- One item of an element. Its values go to `row`, unless that is NULL. ---- */

static bool take_ascii(struct table *table, const struct element *element, uint8_t *row)
{
    struct records *records = &((struct ply *)table->reader)->records;
    if (!records_next(records))
        return false;
    if (records->count == 0)
        return ends_early(table, element);
    size_t at = 0, taken = 0;
    for (; taken < element->width && at < records->count; taken++) {
        const struct property *property = &element->properties[taken];
        const char *text = records_cell(records, at++);
        double value;
        enum cell cell = cell_parse(text, PLAIN_NOTATION, &value);
        bool is_list = property->length.size > 0;
        bool is_length = value >= 0 && value <= UINT32_MAX && value == trunc(value);
        if (is_list ? !is_length : cell == CELL_TEXT || cell == CELL_MALFORMED)
            return COMPLAIN("%s, line %" PRIu64 ", %.40s: '%.40s' is not a %s", table->input.name,
                            records->line, property->name, text, is_list ? "length" : "number");
        if (is_list)
            at += (size_t)value;
        else if (row != NULL)
            row = mempcpy(row, &value, sizeof value);
    }
    return (taken == element->width && at == records->count && records->error == NULL) ||
           COMPLAIN("%s, line %" PRIu64 ": it does not have the values that the header gives "
                    "element '%.40s'",
                    table->input.name, records->line, element->name);
}

static bool skip_bytes(struct table *table, const struct element *element, uint64_t size)
{
    uint64_t got;
    return input_skip(&table->input, size, &got) && (got == size || ends_early(table, element));
}

static bool take_binary(struct table *table, const struct element *element, uint8_t *row)
{
    struct input *input = &table->input;
    for (size_t i = 0; i < element->width; i++) {
        const struct property *property = &element->properties[i];
        bool is_list = property->length.size > 0;
        size_t size = is_list ? property->length.size : property->value.size;
        if (!input_fill(input, size))
            return false;
        if (input_buffered(input) < size)
            return ends_early(table, element);
        double length = 0;
        if (is_list)
            field_read(&property->length,
                       &(struct strided_values){(uint8_t *)input_bytes(input), 0, 1}, KNND_F64,
                       &length, 1);
        else if (row != NULL)
            row = mempcpy(row, input_bytes(input), size);
        if (length < 0)
            return COMPLAIN("%s: a list of '%.40s' has a negative length, so it is damaged",
                            input->name, property->name);
        if (!skip_bytes(table, element, size + (uint64_t)length * property->value.size))
            return false;
    }
    return true;
}

static bool take_item(struct table *table, const struct element *element, uint8_t *row)
{
    const struct ply *ply = table->reader;
    return (ply->header.is_ascii ? take_ascii : take_binary)(table, element, row);
}

/* ---- Elements ---- */

static bool skip_elements(struct table *table, const struct element *element,
                          const struct element *end)
{
    for (; element < end; element++) {
        for (uint64_t i = 0; element->width > 0 && i < element->count; i++) {
            if (!take_item(table, element, NULL))
                return false;
        }
    }
    return true;
}

static bool fetch_vertices(struct table *table, uint8_t *block, size_t rows, size_t *got)
{
    const struct ply *ply = table->reader;
    for (*got = 0; *got < rows; ++*got) {
        if (!take_item(table, ply->vertices, block + *got * ply->base.row_size))
            return false;
    }
    return true;
}

static bool finish(struct table *table)
{
    struct ply *ply = table->reader;
    struct input *input = &table->input;
    if (!skip_elements(table, ply->vertices + 1, ply->header.elements + ply->header.count))
        return false;
    if (ply->header.is_ascii)
        return records_next(&ply->records) &&
               (ply->records.count == 0 || fixed_rows_wrong_size(table, "more"));
    /* Some writers end even a binary file with a line ending. */
    if (!input_fill(input, sizeof "\r\n"))
        return false;
    if (input_buffered(input) <= strlen("\r\n"))
        input_consume(input, strspn(input_bytes(input), "\r\n"));
    return true;
}

/* ASCII is text like any other, and so loads as float64 whatever type it claims. */
static bool add_fields(struct table *table, struct ply *ply)
{
    for (size_t i = 0; i < ply->vertices->width; i++) {
        const struct property *property = &ply->vertices->properties[i];
        struct field field = property->value;
        if (property->length.size > 0)
            field = (struct field){.kind = FIELD_OPAQUE};
        else if (ply->header.is_ascii)
            field = (struct field){.kind = FIELD_FLOAT, .size = sizeof(double)};
        field.offset = ply->base.row_size;
        ply->base.row_size += field.size;
        if (fixed_rows_add_field(table, property->name, &field) == NULL)
            return false;
    }
    table->is_point_cloud = true;
    return true;
}

static bool open_ply(struct table *table, const struct hints *hints)
{
    struct ply *ply = fixed_rows_new(table, sizeof *ply, hints);
    const struct ply_header *header = &ply->header;
    if (!read_header(&ply->header, &table->input))
        return false;
    for (size_t i = header->count; i-- > 0;) {
        if (strcmp(header->elements[i].name, "vertex") == 0)
            ply->vertices = &header->elements[i];
    }
    if (ply->vertices == NULL)
        return COMPLAIN("%s: it has no element 'vertex'", table->input.name);

    static const struct hints bare = {.no_quotes = true, .no_comments = true};
    ply->records = (struct records){&table->input, BLANKS, &bare, .lines = header->lines};
    ply->base.fetch = header->is_ascii || ply->vertices->has_lists ? fetch_vertices : NULL;
    ply->base.finish = finish;
    table->rows = ply->vertices->count;
    return add_fields(table, ply) && skip_elements(table, header->elements, ply->vertices) &&
           fixed_rows_begin(table);
}

static void close_ply(struct table *table)
{
    struct ply *ply = table->reader;
    free_header(&ply->header);
    records_free(&ply->records);
    fixed_rows_close(table);
}

const struct format ply_format = {open_ply, fixed_rows_read, close_ply, NULL};
