/* A field of a binary row: where its value lies, how it is stored, and how to decode it. */
#ifndef CLIENT_FORMATS_BINARY_FIELD_H
#define CLIENT_FORMATS_BINARY_FIELD_H

#include "client/common/dtype.h"
#include "client/formats/buffer.h"

/* The letters are NumPy's, where it has one. */
enum field_kind {
    FIELD_FLOAT = 'f',    /* of 2, 4 or 8 bytes, or a long double */
    FIELD_SIGNED = 'i',   /* of 1, 2, 4 or 8 bytes */
    FIELD_UNSIGNED = 'u', /* of 1, 2, 4 or 8 bytes */
    FIELD_DIGITS = 'd',   /* a number as text */
    FIELD_TEXT = 'S',     /* padded with NULs or spaces */
    FIELD_UTF32 = 'U',
    FIELD_OPAQUE = 'V',
};

struct field {
    enum field_kind kind;
    size_t size, offset; /* in bytes */
    bool big_endian;

    uint8_t bits, shift; /* for a bit field within an unsigned integer; else 0 */

    bool is_scaled; /* the value is then the stored one times `scale`, plus `zero` */
    double scale, zero;

    bool has_null; /* the integer `null` stands for a missing value */
    int64_t null;

    /* For FIELD_DIGITS. */
    char *null_digits; /* the text of a missing value, or NULL. The field's owner frees it */
    int places;        /* implied decimal places, where the text has no point */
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

/* One field's values in `count` rows. */
struct strided_values {
    const uint8_t *bytes; /* of the first */
    size_t stride, count;
};

/* Decodes values into every `spacing`th element of `to`. Those that are missing, or are no numbers,
 * become NaN. */
void field_read(const struct field *field, const struct strided_values *values, knnd_dtype type,
                void *to, size_t spacing);

/* Whether the value is an integer that float64 does not hold. */
bool field_rounds(const struct field *field, const uint8_t *bytes);

/* Decodes a label. Returns NULL or an error, as label_from_text() does. */
const char *field_label(const struct field *field, const uint8_t *bytes, int64_t *label,
                        struct buffer *scratch);

/* Replaces `text` by the value as text, which is empty if the value is missing. A FIELD_TEXT keeps
 * its encoding. Returns whether the value was stored as a number. */
bool field_write(const struct field *field, const uint8_t *bytes, struct buffer *text);

#endif
