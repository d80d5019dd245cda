/* The header of a PLY file: its elements, such as vertices and faces, and their properties. */
#ifndef CLIENT_FORMATS_BINARY_PLY_HEADER_H
#define CLIENT_FORMATS_BINARY_PLY_HEADER_H

#include "client/formats/binary/field.h"
#include "client/formats/input.h"

struct property {
    char *name;
    struct field value;
    struct field length; /* of a list of such values; its size is 0 if this is no list */
};

struct element {
    char *name;
    uint64_t count;
    struct property *properties;
    size_t width;
    bool has_lists;
};

struct ply_header {
    bool is_ascii, big_endian;
    struct element *elements;
    size_t count;
    uint64_t lines;
};

/* Into a zeroed one, which is to be cleared even if this fails. */
bool read_header(struct ply_header *header, struct input *input);
void free_header(struct ply_header *header);

#endif
