/* The reader of PLY, ASCII or binary, whose vertices are the rows. It walks through every other
 * element too, because only the end of the file shows that the header's counts are true. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "client/formats/binary/fixed_rows.h"
#include "client/formats/text/records.h"

/* ---- The header: elements, such as vertices and faces, and their properties ---- */

struct property {
    char *name;
    struct field value;
    struct field length; /* of a list; its size is 0 if the property is no list */
};

struct element {
    char *name;
    uint64_t count;
    struct property *properties;
    size_t width;
    bool has_lists;
};

struct ply_header {
    bool has_format, is_ascii, big_endian, has_ended;
    struct element *elements;
    size_t count;
    uint64_t lines;
};

#define MAX_WORDS 6
#define MAX_LINES 100000

static bool is(const char *word, const char *text)
{
    return word != NULL && strcmp(word, text) == 0;
}

static bool parse_type(const struct ply_header *header, const char *word, struct field *field)
{
    static const struct {
        const char *name, *sized_name;
        enum field_kind kind;
        size_t size;
    } types[] = {
        {"char", "int8", FIELD_SIGNED, 1},    {"uchar", "uint8", FIELD_UNSIGNED, 1},
        {"short", "int16", FIELD_SIGNED, 2},  {"ushort", "uint16", FIELD_UNSIGNED, 2},
        {"int", "int32", FIELD_SIGNED, 4},    {"uint", "uint32", FIELD_UNSIGNED, 4},
        {"float", "float32", FIELD_FLOAT, 4}, {"double", "float64", FIELD_FLOAT, 8},
        {"long", "int64", FIELD_SIGNED, 8},   {"ulong", "uint64", FIELD_UNSIGNED, 8},
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (is(word, types[i].name) || is(word, types[i].sized_name)) {
            *field = (struct field){
                .kind = types[i].kind, .size = types[i].size, .big_endian = header->big_endian};
            return true;
        }
    }
    return false;
}

static bool parse_property(struct ply_header *header, char *const *words)
{
    struct property property = {0};
    bool is_list = is(words[0], "list");
    if (is_list && (!parse_type(header, words[1], &property.length) ||
                    property.length.kind == FIELD_FLOAT || property.length.size > 4))
        return false;
    words += is_list ? 2 : 0;
    if (header->count == 0 || !parse_type(header, words[0], &property.value) || words[1] == NULL)
        return false;
    struct element *element = &header->elements[header->count - 1];
    property.name = must(strdup(words[1]));
    element->properties = grow_array(element->properties, element->width, sizeof property);
    element->properties[element->width++] = property;
    element->has_lists |= is_list;
    return true;
}

static bool parse_element(struct ply_header *header, char *const *words)
{
    if (words[1] == NULL || !is_all_digits(words[1]))
        return false;
    header->elements = grow_array(header->elements, header->count, sizeof *header->elements);
    header->elements[header->count++] = (struct element){
        .name = must(strdup(words[0])), .count = MIN(strtoull(words[1], NULL, 10), INT64_MAX)};
    return true;
}

static bool parse_line(struct ply_header *header, char *line)
{
    char *words[MAX_WORDS] = {0}, *rest;
    for (size_t i = 0; i < MAX_WORDS; i++)
        words[i] = strtok_r(i == 0 ? line : NULL, " \t", &rest);
    if (header->lines == 1 || words[0] == NULL || is(words[0], "comment") ||
        is(words[0], "obj_info"))
        return true;
    if (!header->has_format) {
        header->has_format = true;
        header->is_ascii = is(words[1], "ascii");
        header->big_endian = is(words[1], "binary_big_endian");
        return is(words[0], "format") &&
               (header->is_ascii || header->big_endian || is(words[1], "binary_little_endian"));
    }
    if (is(words[0], "element"))
        return parse_element(header, words + 1);
    if (is(words[0], "property"))
        return parse_property(header, words + 1);
    header->has_ended = true;
    return is(words[0], "end_header");
}

static bool read_header(struct ply_header *header, struct input *input)
{
    bool ends_with_cr = input_starts_with(input, "ply\r") && !input_starts_with(input, "ply\r\n");
    while (!header->has_ended) {
        const char *line;
        size_t length;
        if (!input_line(input, &line, &length))
            return false;
        if (line == NULL || (line[length] == '\0' && strcmp(line, "end_header") != 0))
            return COMPLAIN("%s: truncated: it ends within its header", input->name);
        header->lines++;
        char *copy = must(strndup(line, length));
        bool is_valid = header->lines <= MAX_LINES && parse_line(header, copy);
        free(copy);
        if (!is_valid)
            return COMPLAIN("%s, line %" PRIu64
                            ": '%.*s' is unknown or out of place in a PLY header",
                            input->name, header->lines, (int)MIN(length, 60), line);
    }
    /* After a lone CR, the first byte of binary data could have been taken for the LF of a CRLF. */
    return header->is_ascii || !ends_with_cr ||
           COMPLAIN("%s: the lines of a binary PLY's header must end in LF", input->name);
}

static void free_header(struct ply_header *header)
{
    for (size_t i = 0; i < header->count; i++) {
        struct element *element = &header->elements[i];
        for (size_t j = 0; j < element->width; j++)
            free(element->properties[j].name);
        free(element->properties);
        free(element->name);
    }
    free(header->elements);
}

/* ---- Items of an element. Their values go to `row`, unless that is NULL. ---- */

struct ply {
    struct fixed_rows base; /* each row is a vertex's values, without its lists */
    struct ply_header header;
    const struct element *vertices;
    struct text_records records; /* for an ASCII file */
};

static bool ends_early(const struct table *table, const struct element *element)
{
    return COMPLAIN("%s: truncated: it ends before the last of the %" PRIu64
                    " of element '%.40s' that its header claims",
                    table->input.name, element->count, element->name);
}

static bool take_ascii(struct table *table, const struct element *element, uint8_t *row)
{
    struct text_records *records = &((struct ply *)table->reader)->records;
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
        uint64_t whole = size + (uint64_t)length * property->value.size, got;
        if (!input_skip(input, whole, &got))
            return false;
        if (got < whole)
            return ends_early(table, element);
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

/* Adds a column for each property of a vertex. ASCII loads as float64 whatever type it claims, as
 * other text does. */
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
    ply->records = (struct text_records){&table->input, BLANKS, &bare, .lines = header->lines};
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
