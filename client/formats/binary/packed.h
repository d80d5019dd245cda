/* Rows of one size with their fields at fixed places: the body of every binary format. */
#ifndef CLIENT_FORMATS_BINARY_PACKED_H
#define CLIENT_FORMATS_BINARY_PACKED_H

#include "client/formats/binary/field.h"
#include "client/formats/format.h"

/* It is a table's reader, or the start of one. */
struct fixed_rows {
    struct field *fields; /* [column] */
    size_t row_size;

    /* These are optional. */
    bool by_column;              /* the file has all of one field, and then all of the next */
    uint64_t min_tail, max_tail; /* bytes that may follow the rows */
    struct bit_flag {
        uint8_t offset, mask;
    } withheld; /* of a row, if the table withholds any */
    /* In place of reading rows as they lie. Sets `got` to less than `rows` only at the end. */
    bool (*fetch)(struct table *table, uint8_t *block, size_t rows, size_t *got);
    /* Takes what lies between the rows and those bytes. */
    bool (*finish)(struct table *table);

    const char *encoding; /* of its text, or NULL */
    uint8_t *block;
    size_t block_rows;
    uint64_t next_row;
    bool ended;
    struct buffer scratch;
};

/* Gives the table a zeroed reader of that size. */
void *fixed_rows_new(struct table *table, size_t size, const struct hints *hints);

/* Adds a column. `name` may be NULL. Returns NULL if there are too many. */
struct column *fixed_rows_add_field(struct table *table, const char *name,
                                    const struct field *field);

/* Adds a column for each of an array's values, as name[0], name[1] and so on. */
bool fixed_rows_add_array(struct table *table, const char *name, struct field field,
                          uint64_t count);

/* Comes once the input is at the first row, and refuses a file of the wrong size if it can tell. */
bool fixed_rows_begin(struct table *table);

/* Reads or skips bytes of a file's header, or says that it is truncated. `bytes` may be NULL. */
bool fixed_rows_read_header(struct table *table, void *bytes, uint64_t size);

/* Reads rows as they lie, for a `take` that only adds to that. */
bool fixed_rows_fetch(struct table *table, uint8_t *block, size_t rows, size_t *got);

/* Says that the file holds "fewer" or "more" bytes than it should, and returns false. */
bool fixed_rows_wrong_size(const struct table *table, const char *which);

/* Makes the block, which has that many rows, the first rows of `to`. Failures are reported. */
bool convert_block(struct table *table, const struct table_rows *to, size_t rows);

/* For a struct format. */
bool fixed_rows_read(struct table *table, const struct table_rows *to, size_t capacity,
                     size_t *rows);
void fixed_rows_close(struct table *table);

#endif
