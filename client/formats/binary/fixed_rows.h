/* The reader that all binary formats share: rows of one size, with fields at fixed offsets.
 *
 * A format's `open` calls fixed_rows_new(), adds the fields that its header describes, and calls
 * fixed_rows_begin(). A function that fails has told the user why. */
#ifndef CLIENT_FORMATS_BINARY_FIXED_ROWS_H
#define CLIENT_FORMATS_BINARY_FIXED_ROWS_H

#include "client/formats/binary/field.h"
#include "client/formats/format.h"

/* A table's reader, or the first member of a format's larger one. */
struct fixed_rows {
    struct field *fields; /* [column] */
    size_t row_size;

    /* A format may set these. */
    bool by_column;              /* the file has all of one field, and then all of the next */
    uint64_t min_tail, max_tail; /* how many bytes may follow the rows */
    struct bit_flag {
        uint8_t offset, mask;
    } withheld; /* marks a row as deleted, if the table can withhold any */
    /* Replaces fixed_rows_fetch(), with the same contract. */
    bool (*fetch)(struct table *table, uint8_t *block, size_t rows, size_t *got);
    /* Consumes what lies between the rows and the tail. */
    bool (*finish)(struct table *table);

    const char *encoding; /* of text fields, or NULL for UTF-8 */
    uint8_t *block;
    size_t block_rows;
    uint64_t next_row;
    bool ended;
    struct buffer scratch;
};

/* Gives the table a zeroed reader of `size` bytes, and returns it. */
void *fixed_rows_new(struct table *table, size_t size, const struct hints *hints);

/* Reads bytes of a file's header, or skips them if `bytes` is NULL. Fails if the file ends. */
bool fixed_rows_read_header(struct table *table, void *bytes, uint64_t size);

/* Adds a column, whose name may be NULL. Returns NULL if there are too many. */
struct column *fixed_rows_add_field(struct table *table, const char *name,
                                    const struct field *field);

/* Adds a column for each of an array's values, as name[0], name[1] and so on. */
bool fixed_rows_add_array(struct table *table, const char *name, struct field field,
                          uint64_t count);

/* Call it with the input at the first row. It refuses a file of the wrong size, if it can tell. */
bool fixed_rows_begin(struct table *table);

/* Copies the bytes of the next rows to a block. Sets `got` to less than `rows` only at the end. */
bool fixed_rows_fetch(struct table *table, uint8_t *block, size_t rows, size_t *got);

/* Says that the file holds "fewer" or "more" bytes than it should, and returns false. */
bool fixed_rows_wrong_size(const struct table *table, const char *which);

/* The `read` and `close` of a binary format. */
bool fixed_rows_read(struct table *table, const struct table_rows *to, size_t capacity,
                     size_t *rows);
void fixed_rows_close(struct table *table);

#endif
