/* One value in each of a file's rows of bytes. */
#ifndef CLIENT_FORMATS_BINARY_FIELD_H
#define CLIENT_FORMATS_BINARY_FIELD_H

#include "client/common/dtype.h"
#include "client/formats/buffer.h"

/* The letters are NumPy's, where it has one. */
enum field_kind {
    FIELD_FLOAT = 'f',    /* of 2, 4 or 8 bytes, or a long double */
    FIELD_SIGNED = 'i',   /* of 1, 2, 4 or 8 */
    FIELD_UNSIGNED = 'u', /* likewise */
    FIELD_DIGITS = 'd',   /* a number as text */
    FIELD_TEXT = 'S',     /* padded with NULs or spaces */
    FIELD_UTF32 = 'U',
    FIELD_OPAQUE = 'V',
};

struct field {
    enum field_kind kind;
    size_t size, offset; /* in bytes */
    bool big_endian;

    uint8_t bits, shift; /* if it is only some bits of an unsigned */

    bool is_scaled; /* the value is then what is stored, times `scale`, plus `zero` */
    double scale, zero;

    bool has_null; /* an integer that stands for a missing one */
    int64_t null;

    char *null_digits; /* the same for digits, or NULL. Whoever holds the field frees it */
    int places;        /* that digits without a point have after it */
};

static inline bool field_fits_float32(const struct field *field)
{
    return field->kind == FIELD_FLOAT && field->size <= sizeof(float) && !field->is_scaled;
}

static inline bool field_is_text(const struct field *field)
{
    return field->kind == FIELD_TEXT || field->kind == FIELD_UTF32;
}

static inline bool field_is_integer(const struct field *field)
{
    return field->kind == FIELD_SIGNED || field->kind == FIELD_UNSIGNED;
}

/* The values of some rows. */
struct strided_values {
    const uint8_t *bytes; /* of the first */
    size_t stride, count;
};

/* Stores them `spacing` apart. Those that are missing, or are no numbers, become NaN. */
void field_read(const struct field *field, const struct strided_values *values, knnd_dtype type,
                void *to, size_t spacing);

/* Whether it is an integer that float64 does not hold. */
bool field_rounds(const struct field *field, const uint8_t *bytes);

/* Returns what the functions of label.h do. `scratch` is any buffer. */
const char *field_label(const struct field *field, const uint8_t *bytes, int64_t *label,
                        struct buffer *scratch);

/* Makes it all of the text, which is empty if it is missing. Returns whether it was a number.
 * The bytes of a FIELD_TEXT are not decoded. */
bool field_write(const struct field *field, const uint8_t *bytes, struct buffer *text);

#endif
