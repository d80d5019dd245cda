#include "client/formats/binary/ply_header.h"

#include <inttypes.h>
#include <sys/param.h>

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
    if (words[1] == NULL || words[1][strspn(words[1], "0123456789")] != '\0')
        return false;
    header->elements = grow_array(header->elements, header->count, sizeof *header->elements);
    header->elements[header->count++] = (struct element){
        .name = must(strdup(words[0])), .count = MIN(strtoull(words[1], NULL, 10), INT64_MAX)};
    return true;
}

static bool parse_format(struct ply_header *header, char *const *words)
{
    header->is_ascii = is(words[0], "ascii");
    header->big_endian = is(words[0], "binary_big_endian");
    return header->is_ascii || header->big_endian || is(words[0], "binary_little_endian");
}

enum stage {
    BEFORE_FORMAT,
    AFTER_FORMAT,
    ENDED
};

static bool parse_line(struct ply_header *header, char *line, enum stage *stage)
{
    char *words[MAX_WORDS] = {0}, *rest;
    for (size_t i = 0; i < MAX_WORDS; i++)
        words[i] = strtok_r(i == 0 ? line : NULL, " \t", &rest);
    if (header->lines == 1 || words[0] == NULL || is(words[0], "comment") ||
        is(words[0], "obj_info"))
        return true;
    if (*stage == BEFORE_FORMAT) {
        *stage = AFTER_FORMAT;
        return is(words[0], "format") && parse_format(header, words + 1);
    }
    if (is(words[0], "element"))
        return parse_element(header, words + 1);
    if (is(words[0], "property"))
        return parse_property(header, words + 1);
    *stage = ENDED;
    return is(words[0], "end_header");
}

bool read_header(struct ply_header *header, struct input *input)
{
    bool ends_with_cr = input_starts_with(input, "ply\r") && !input_starts_with(input, "ply\r\n");
    for (enum stage stage = BEFORE_FORMAT; stage != ENDED;) {
        const char *line;
        size_t length;
        if (!input_line(input, &line, &length))
            return false;
        if (line == NULL || (line[length] == '\0' && strcmp(line, "end_header") != 0))
            return COMPLAIN("%s: truncated: it ends within its header", input->name);
        header->lines++;
        char *copy = must(strndup(line, length));
        bool is_valid = header->lines <= MAX_LINES && parse_line(header, copy, &stage);
        free(copy);
        if (!is_valid)
            return COMPLAIN("%s, line %" PRIu64
                            ": '%.*s' is unknown or out of place in a PLY header",
                            input->name, header->lines, (int)MIN(length, 60), line);
    }
    /* Its first value could have been taken for the LF of a CRLF. */
    return header->is_ascii || !ends_with_cr ||
           COMPLAIN("%s: the lines of a binary PLY's header must end in LF", input->name);
}

void free_header(struct ply_header *header)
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
