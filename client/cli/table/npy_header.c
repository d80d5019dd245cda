#include "client/cli/table/npy_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/console.h"

#define MAGIC_SIZE 6
#define LONGEST_HEADER ((size_t)1 << 20)
#define WORD_SIZE 32

struct dictionary {
    char descr[WORD_SIZE];
    bool structured;
    int fortran_order; /* these two are -1 until given */
    int axes;
    uint64_t shape[2];
};

static bool accept(const char **text, const char *token)
{
    *text += strspn(*text, " \t\r\n");
    bool found = strncmp(*text, token, strlen(token)) == 0;
    *text += found ? strlen(token) : 0;
    return found;
}

static bool parse_string(const char **text, char word[WORD_SIZE])
{
    if (!accept(text, "'") && !accept(text, "\""))
        return false;
    const char *end = strchr(*text, (*text)[-1]);
    if (end == NULL)
        return false;
    snprintf(word, WORD_SIZE, "%.*s", (int)(end - *text), *text);
    *text = end + 1;
    return true;
}

static bool parse_shape(const char **text, struct dictionary *found)
{
    if (!accept(text, "("))
        return false;
    for (found->axes = 0; !accept(text, ")"); found->axes++) {
        if (!isdigit((unsigned char)**text))
            return false;
        char *end;
        found->shape[found->axes > 0] = strtoull(*text, &end, 10);
        *text = end;
        accept(text, "L"); /* Python 2's long */
        accept(text, ",");
    }
    return true;
}

static bool parse_entry(const char **text, struct dictionary *found)
{
    char key[WORD_SIZE];
    if (!parse_string(text, key) || !accept(text, ":"))
        return false;
    if (strcmp(key, "descr") == 0) {
        found->structured = accept(text, "[");
        return !found->structured && parse_string(text, found->descr);
    }
    if (strcmp(key, "fortran_order") == 0) {
        found->fortran_order = accept(text, "True");
        return found->fortran_order || accept(text, "False");
    }
    return strcmp(key, "shape") == 0 && parse_shape(text, found);
}

static bool parse_dictionary(const char *text, struct dictionary *found)
{
    *found = (struct dictionary){.fortran_order = -1, .axes = -1, .shape = {0, 1}};
    if (!accept(&text, "{"))
        return false;
    while (!accept(&text, "}")) {
        if (!parse_entry(&text, found))
            return false;
        accept(&text, ",");
    }
    return found->descr[0] != '\0' && found->fortran_order >= 0 && found->axes >= 0;
}

static bool parse_descr(const char *descr, struct npy_header *header)
{
    static const char *const known[] = {"f2", "f4", "f8", "f16", "i1", "i2", "i4",
                                        "i8", "u1", "u2", "u4",  "u8", "b1"};
    header->big_endian = *descr == '>';
    descr += strchr("<>|=", *descr) != NULL;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (strcmp(descr, known[i]) == 0) {
            header->kind = *descr;
            header->size = (unsigned)strtoul(descr + 1, NULL, 10);
            return header->size <= sizeof(long double);
        }
    }
    return false;
}

static bool interpret(const char *text, struct npy_header *header, const char *name)
{
    struct dictionary found;
    bool sound = parse_dictionary(text, &found);
    if (found.structured)
        return COMPLAIN("%s: it is a structured array; save a plain one, by "
                        "numpy.lib.recfunctions.structured_to_unstructured()",
                        name);
    if (!sound)
        return COMPLAIN("%s: its .npy header is damaged", name);
    if (found.axes < 1 || found.axes > 2)
        return COMPLAIN("%s: the array has %d axes; reshape it to two, with a row for each point",
                        name, found.axes);
    if (!parse_descr(found.descr, header))
        return COMPLAIN("%s: its type '%s' does not hold real numbers", name, found.descr);
    header->fortran_order = found.fortran_order;
    header->rows = found.shape[0];
    header->columns = found.shape[1];
    return true;
}

static bool read_part(struct input *input, void *bytes, size_t size)
{
    size_t got;
    return input_read(input, bytes, size, &got) &&
           (got == size || COMPLAIN("%s: truncated: it ends within its .npy header", input->name));
}

bool npy_header_read(struct npy_header *header, struct input *input)
{
    uint8_t lead[MAGIC_SIZE + 2];
    if (!read_part(input, lead, sizeof lead))
        return false;
    unsigned version = lead[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return COMPLAIN("%s: it has version %u of the .npy format, not 1 to 3", input->name,
                        version);

    uint32_t length = 0;
    if (!read_part(input, &length, version == 1 ? 2 : 4))
        return false;
    if (length > LONGEST_HEADER)
        return COMPLAIN("%s: its .npy header is damaged", input->name);
    char *text = allocate((size_t)length + 1, 1);
    bool ok = read_part(input, text, length) && interpret(text, header, input->name);
    free(text);
    return ok;
}

void npy_header_write(char bytes[NPY_HEADER_SIZE], const struct npy_header *header)
{
    static const char lead[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, NPY_HEADER_SIZE - 10, 0};
    memcpy(bytes, lead, sizeof lead);
    char columns[WORD_SIZE] = "";
    if (header->columns > 0)
        snprintf(columns, sizeof columns, " %" PRIu64, header->columns);
    size_t end =
        sizeof lead +
        (size_t)snprintf(bytes + sizeof lead, NPY_HEADER_SIZE - sizeof lead,
                         "{'descr': '<%c%u', 'fortran_order': False, 'shape': (%" PRIu64 ",%s), }",
                         header->kind, header->size, header->rows, columns);
    memset(bytes + end, ' ', NPY_HEADER_SIZE - end);
    bytes[NPY_HEADER_SIZE - 1] = '\n';
}
