/* The reader of NumPy's .npy, versions 1 to 3: a Python dictionary that describes an array, and
 * then the array, which is a matrix of numbers or a vector of records. */
#include <ctype.h>
#include <sys/param.h>

#include "client/formats/binary/fixed_rows.h"

/* ---- Python literals. Each parser skips any blanks, and moves `text` past what it finds. ---- */

struct array_shape {
    unsigned axes;
    uint64_t first, rest; /* the length of the first axis, and the product of the others */
};

static bool literal_token(const char **text, const char *token)
{
    *text += strspn(*text, " \t\r\n");
    bool found = strncmp(*text, token, strlen(token)) == 0;
    *text += found ? strlen(token) : 0;
    return found;
}

/* Adds the character that an escape stands for. `at` follows the backslash. Returns the escape's
 * end. */
static const char *add_escaped(struct buffer *string, const char *at)
{
    size_t length = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    char digits[9] = "";
    if (length == 0 || strspn(at + 1, "0123456789abcdef") < length) {
        buffer_add(string, at, 1);
        return at + 1;
    }
    memcpy(digits, at + 1, length);
    buffer_add_character(string, (uint32_t)strtoul(digits, NULL, 16));
    return at + 1 + length;
}

/* Appends a string to `string`, without its quotes and escapes. */
static bool literal_string(const char **text, struct buffer *string)
{
    literal_token(text, "u"); /* Python 2's */
    if (!literal_token(text, "'") && !literal_token(text, "\""))
        return false;
    const char *at = *text;
    *buffer_reserve(string, 0) = '\0';
    while (*at != (*text)[-1] && *at != '\0') {
        if (at[0] == '\\' && at[1] != '\0')
            at = add_escaped(string, at + 1);
        else
            buffer_add(string, at++, 1);
    }
    *text = at + (*at != '\0');
    return *at != '\0';
}

/* Parses a tuple of lengths. Their product saturates at UINT64_MAX. */
static bool literal_shape(const char **text, struct array_shape *shape)
{
    *shape = (struct array_shape){.first = 1, .rest = 1};
    if (!literal_token(text, "("))
        return false;
    for (; !literal_token(text, ")"); shape->axes++) {
        if (!isdigit((unsigned char)**text))
            return false;
        char *end;
        uint64_t *length = shape->axes == 0 ? &shape->first : &shape->rest;
        if (__builtin_mul_overflow(*length, strtoull(*text, &end, 10), length))
            *length = UINT64_MAX;
        *text = end;
        literal_token(text, "L"); /* Python 2's long */
        literal_token(text, ",");
    }
    return true;
}

/* ---- Types ---- */

#define MAGIC_SIZE 6
#define MAX_HEADER_SIZE ((size_t)16 << 20)
#define MAX_NESTING 16

struct npy {
    struct fixed_rows base;
    struct buffer word; /* the latest string of the header */
    struct buffer name; /* of the current field, after those of the records that hold it */
    bool reported;      /* the user has been told why parsing failed */
    bool has_objects;
};

static bool take_word(struct npy *npy, const char **text)
{
    npy->word.size = 0;
    return literal_string(text, &npy->word);
}

/* Parses a type such as '<f8', '|S6' or '<M8[ns]'. */
static bool parse_type(struct npy *npy, const char **text, struct field *field)
{
    if (!take_word(npy, text))
        return false;
    const char *type = npy->word.bytes;
    *field = (struct field){.kind = FIELD_OPAQUE, .big_endian = *type == '>'};
    type += *type != '\0' && strchr("<>|=", *type) != NULL;
    if (*type == '\0')
        return false;
    size_t size = MIN(strtoul(type + 1, NULL, 10), MAX_ROW_SIZE);
    bool is_word = size > 0 && size <= 8 && powerof2(size);
    if ((*type == 'f' && ((is_word && size > 1) || size == sizeof(long double))) ||
        ((*type == 'i' || *type == 'u') && is_word) || *type == 'S' || *type == 'U')
        field->kind = (enum field_kind)(*type);
    else if (*type == 'b' && size == 1)
        field->kind = FIELD_UNSIGNED;
    field->size = *type == 'U' ? 4 * size : size;
    npy->has_objects |= *type == 'O';
    return true;
}

/* ---- Records ---- */

static bool parse_fields(struct table *table, const char **text, unsigned depth);

/* Parses a name, or a pair of a title and a name. */
static bool parse_name(struct npy *npy, const char **text)
{
    bool has_title = literal_token(text, "(");
    return (!has_title || (take_word(npy, text) && literal_token(text, ","))) &&
           literal_string(text, &npy->name) && (!has_title || literal_token(text, ")"));
}

/* Parses the end of a field, which has a shape if it is an array of `count` values. */
static bool parse_subarray(const char **text, uint64_t *count, bool *is_array)
{
    struct array_shape shape = {.first = 1, .rest = 1};
    *is_array = literal_token(text, ",") && !literal_token(&(const char *){*text}, ")");
    if (*is_array && !literal_shape(text, &shape))
        return false;
    *count = MIN(shape.first, MAX_ROW_SIZE) * MIN(shape.rest, MAX_ROW_SIZE);
    *count = MIN(*count, MAX_ROW_SIZE);
    return literal_token(text, ")");
}

/* Parses a record within a record. An array of those is marked as opaque. */
static bool parse_nested(struct table *table, const char **text, unsigned depth)
{
    struct npy *npy = table->reader;
    size_t start = npy->base.row_size;
    uint32_t first = table->width;
    uint64_t count;
    bool is_array;
    buffer_add(&npy->name, ".", 1);
    if (!parse_fields(table, text, depth + 1) || !parse_subarray(text, &count, &is_array))
        return false;
    for (uint32_t column = first; is_array && column < table->width; column++)
        table->columns[column].content = CONTENT_OPAQUE;
    npy->base.row_size = MIN(start + count * (npy->base.row_size - start), MAX_ROW_SIZE);
    return true;
}

static bool parse_field(struct table *table, const char **text, unsigned depth)
{
    struct npy *npy = table->reader;
    size_t prefix = npy->name.size;
    if (!literal_token(text, "(") || !parse_name(npy, text) || !literal_token(text, ","))
        return false;
    if (literal_token(text, "["))
        return parse_nested(table, text, depth);

    struct field field;
    uint64_t count;
    bool is_array;
    if (!parse_type(npy, text, &field) || !parse_subarray(text, &count, &is_array))
        return false;
    field.offset = npy->base.row_size;
    npy->base.row_size = MIN(field.offset + count * field.size, MAX_ROW_SIZE);
    if (npy->name.size == prefix)
        return true; /* padding */
    npy->reported = is_array ? !fixed_rows_add_array(table, npy->name.bytes, field, count)
                             : fixed_rows_add_field(table, npy->name.bytes, &field) == NULL;
    return !npy->reported;
}

static bool parse_fields(struct table *table, const char **text, unsigned depth)
{
    struct npy *npy = table->reader;
    for (size_t prefix = npy->name.size; !literal_token(text, "]"); npy->name.size = prefix) {
        if (depth == MAX_NESTING || !parse_field(table, text, depth))
            return false;
        literal_token(text, ",");
    }
    return true;
}

/* ---- The header ---- */

struct dictionary {
    bool has_type, has_order, has_shape;
    bool is_structured, is_fortran;
    struct field type; /* unless it is structured */
    struct array_shape shape;
};

static bool parse_entry(struct table *table, const char **text, struct dictionary *found)
{
    struct npy *npy = table->reader;
    if (!take_word(npy, text) || !literal_token(text, ":"))
        return false;
    if (strcmp(npy->word.bytes, "descr") == 0 && !found->has_type) {
        found->has_type = true;
        found->is_structured = literal_token(text, "[");
        return found->is_structured ? parse_fields(table, text, 0)
                                    : parse_type(npy, text, &found->type);
    }
    if (strcmp(npy->word.bytes, "fortran_order") == 0) {
        found->has_order = true;
        found->is_fortran = literal_token(text, "True");
        return found->is_fortran || literal_token(text, "False");
    }
    found->has_shape = true;
    return strcmp(npy->word.bytes, "shape") == 0 && literal_shape(text, &found->shape);
}

static bool parse_dictionary(struct table *table, const char *text, struct dictionary *found)
{
    if (!literal_token(&text, "{"))
        return false;
    while (!literal_token(&text, "}")) {
        if (!parse_entry(table, &text, found))
            return false;
        literal_token(&text, ",");
    }
    return found->has_type && found->has_order && found->has_shape;
}

static bool read_dictionary(struct table *table, struct dictionary *found)
{
    const char *name = table->input.name;
    uint8_t lead[MAGIC_SIZE + 2];
    if (!fixed_rows_read_header(table, lead, sizeof lead))
        return false;
    unsigned version = lead[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return COMPLAIN("%s: it has version %u of the .npy format, not 1 to 3", name, version);

    uint32_t length = 0;
    if (!fixed_rows_read_header(table, &length, version == 1 ? 2 : 4))
        return false;
    length = MIN(length, MAX_HEADER_SIZE);
    struct buffer text = {allocate((size_t)length + 1, 1), length, (size_t)length + 1};
    bool whole = fixed_rows_read_header(table, text.bytes, length);
    bool is_valid = whole && length < MAX_HEADER_SIZE &&
                    (version == 3 || convert_to_utf8("ISO-8859-1", &text)) &&
                    parse_dictionary(table, text.bytes, found);
    free(text.bytes);
    if (whole && !is_valid && !((const struct npy *)table->reader)->reported)
        say("%s: its .npy header is damaged", name);
    return is_valid;
}

static bool describe_rows(struct table *table, const struct dictionary *found)
{
    struct npy *npy = table->reader;
    const char *name = table->input.name;
    const struct array_shape *shape = &found->shape;
    if (npy->has_objects)
        return COMPLAIN("%s: it holds Python objects, not real numbers; save it with numeric and "
                        "string types only",
                        name);
    if (shape->axes < 1 || shape->axes > 2 || (found->is_structured && shape->rest != 1))
        return COMPLAIN(
            "%s: the .npy array has %u axes; reshape it to %s, with a row for each point", name,
            shape->axes, found->is_structured ? "one" : "two");
    table->rows = MIN(shape->first, UNKNOWN - 1);
    if (found->is_structured)
        return true;

    const struct field *type = &found->type;
    if (type->kind != FIELD_FLOAT && type->kind != FIELD_SIGNED && type->kind != FIELD_UNSIGNED)
        return COMPLAIN("%s: its type does not hold real numbers", name);
    npy->base.by_column = found->is_fortran && shape->rest > 1;
    npy->base.row_size = MIN(shape->rest, MAX_ROW_SIZE) * type->size;
    return fixed_rows_add_array(table, NULL, *type, shape->rest);
}

static bool open_npy(struct table *table, const struct hints *hints)
{
    struct npy *npy = fixed_rows_new(table, sizeof *npy, hints);
    struct dictionary found = {0};
    bool ok = read_dictionary(table, &found);
    free(npy->word.bytes);
    free(npy->name.bytes);
    return ok && describe_rows(table, &found) && fixed_rows_begin(table);
}

const struct format npy_format = {open_npy, fixed_rows_read, fixed_rows_close, NULL};
