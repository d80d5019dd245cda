#include "client/formats/binary/field.h"

#include <float.h>
#include <math.h>
#include <sys/param.h>

#include "client/formats/cell.h"
#include "client/formats/decimal.h"

#define HALF_MANT_DIG 11

/* Forces inlining, so that each loop of field_read() is compiled for one type. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED uint64_t load_bits(const uint8_t *bytes, size_t size, bool big_endian)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes, size);
    return big_endian ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits;
}

SPECIALISED int64_t extend_sign(uint64_t bits, size_t size)
{
    return (int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size);
}

SPECIALISED double from_bits(enum field_kind kind, size_t size, uint64_t bits)
{
    union {
        uint64_t bits;
        float f32;
        double f64;
    } value = {bits};
    if (kind != FIELD_FLOAT)
        return kind == FIELD_SIGNED ? (double)extend_sign(bits, size) : (double)bits;
    if (size != 2)
        return size == 4 ? value.f32 : value.f64;
    /* With a half's bits in a double's places, only the exponent's bias differs. */
    bool is_special = (bits & 0x7c00) == 0x7c00;
    value.bits = (bits & 0x8000) << 48 | (bits & 0x7fff) << 42 | (is_special ? 0x7ffULL << 52 : 0);
    return value.f64 * 0x1p1008;
}

/* Loads an integer as it is stored, unscaled. Returns false if it is missing. */
static bool load_integer(const struct field *field, const uint8_t *bytes, __int128_t *value)
{
    uint64_t bits = load_bits(bytes, field->size, field->big_endian);
    if (field->bits > 0)
        bits = bits >> field->shift & ((1U << field->bits) - 1);
    *value = field->kind == FIELD_SIGNED ? extend_sign(bits, field->size) : (__int128_t)bits;
    return !field->has_null || *value != field->null;
}

/* Whether the value is still an integer once scaled. FITS stores unsigned integers as signed ones
 * with a `zero`. */
static bool is_integral(const struct field *field)
{
    return field_is_integer(field) &&
           (!field->is_scaled || (field->scale == 1 && fabs(field->zero) <= 0x1p63 &&
                                  field->zero == trunc(field->zero)));
}

static bool load_integral(const struct field *field, const uint8_t *bytes, __int128_t *value)
{
    bool present = load_integer(field, bytes, value);
    *value += field->is_scaled ? (__int128_t)field->zero : 0;
    return present;
}

static long double load_long_double(const struct field *field, const uint8_t *bytes)
{
    long double value;
    for (size_t i = 0; i < sizeof value; i++)
        ((uint8_t *)&value)[i] = bytes[field->big_endian ? sizeof value - 1 - i : i];
    return value;
}

/* Returns the digits without their padding, or "" if the value is missing. */
static const char *load_digits(const struct field *field, const uint8_t *bytes,
                               char text[MAX_NUMBER_LENGTH + 1])
{
    size_t size = MIN(field->size, MAX_NUMBER_LENGTH);
    while (size > 0 && bytes[size - 1] == ' ')
        size--;
    *(char *)mempcpy(text, bytes, size) = '\0';
    text += strspn(text, " ");
    return field->null_digits != NULL && strcmp(text, field->null_digits) == 0 ? "" : text;
}

static double parse_digits(const struct field *field, const uint8_t *bytes)
{
    char space[MAX_NUMBER_LENGTH + 1];
    const char *text = load_digits(field, bytes, space);
    double value;
    cell_parse(text, PLAIN_NOTATION, &value);
    return field->places > 0 && strchr(text, '.') == NULL ? value / pow(10, field->places) : value;
}

static double load_real(const struct field *field, const uint8_t *bytes)
{
    __int128_t integer;
    double value = NAN;
    if (is_integral(field))
        return load_integral(field, bytes, &integer) ? (double)integer : NAN;
    if (field_is_integer(field) && load_integer(field, bytes, &integer))
        value = (double)integer;
    else if (field->kind == FIELD_DIGITS)
        value = parse_digits(field, bytes);
    else if (field->kind == FIELD_FLOAT && field->size > sizeof(double))
        value = (double)load_long_double(field, bytes);
    else if (field->kind == FIELD_FLOAT)
        value =
            from_bits(FIELD_FLOAT, field->size, load_bits(bytes, field->size, field->big_endian));
    return field->is_scaled ? value * field->scale + field->zero : value;
}

/* ---- Many values ---- */

SPECIALISED void read_as(enum field_kind kind, size_t size, struct field field,
                         struct strided_values values, knnd_dtype type, void *to, size_t spacing)
{
    for (size_t i = 0; i < values.count; i++, values.bytes += values.stride) {
        double value = from_bits(kind, size, load_bits(values.bytes, size, field.big_endian));
        real_set(type, to, i * spacing, field.is_scaled ? value * field.scale + field.zero : value);
    }
}

SPECIALISED void read_sized(enum field_kind kind, const struct field *field,
                            const struct strided_values *values, knnd_dtype type, void *to,
                            size_t spacing)
{
    if (field->size == 8)
        read_as(kind, 8, *field, *values, type, to, spacing);
    else if (field->size == 4)
        read_as(kind, 4, *field, *values, type, to, spacing);
    else if (field->size == 2)
        read_as(kind, 2, *field, *values, type, to, spacing);
    else if (kind != FIELD_FLOAT)
        read_as(kind, 1, *field, *values, type, to, spacing);
}

void field_read(const struct field *field, const struct strided_values *values, knnd_dtype type,
                void *to, size_t spacing)
{
    /* A 64-bit integer takes the slow path, or it would round before its `zero` is added. */
    bool is_simple = field->size <= sizeof(double) && field->bits == 0 && !field->has_null &&
                     !(field->is_scaled && field->size == 8 && is_integral(field));
    if (is_simple && field->kind == FIELD_FLOAT) {
        read_sized(FIELD_FLOAT, field, values, type, to, spacing);
    } else if (is_simple && field->kind == FIELD_SIGNED) {
        read_sized(FIELD_SIGNED, field, values, type, to, spacing);
    } else if (is_simple && field->kind == FIELD_UNSIGNED) {
        read_sized(FIELD_UNSIGNED, field, values, type, to, spacing);
    } else {
        for (size_t i = 0; i < values->count; i++)
            real_set(type, to, i * spacing, load_real(field, values->bytes + i * values->stride));
    }
}

/* ---- Labels and text ---- */

static void load_text(const struct field *field, const uint8_t *bytes, struct buffer *text)
{
    text->size = 0;
    if (field->kind == FIELD_TEXT)
        buffer_add(text, bytes, strnlen((const char *)bytes, field->size));
    for (size_t at = 0; field->kind == FIELD_UTF32 && at < field->size; at += 4) {
        uint32_t code = (uint32_t)load_bits(bytes + at, 4, field->big_endian);
        if (code == 0)
            break;
        buffer_add_character(text, code);
    }
    while (text->size > 0 && text->bytes[text->size - 1] == ' ')
        text->size--;
    *buffer_reserve(text, 0) = '\0';
}

static bool is_plain_digits(const struct field *field)
{
    return field->kind == FIELD_DIGITS && !field->is_scaled && field->places == 0;
}

bool field_rounds(const struct field *field, const uint8_t *bytes)
{
    __int128_t integer;
    char space[MAX_NUMBER_LENGTH + 1];
    if (is_plain_digits(field))
        return cell_rounds(load_digits(field, bytes, space), PLAIN_NOTATION,
                           load_real(field, bytes));
    return is_integral(field) && load_integral(field, bytes, &integer) &&
           (__int128_t)(double)integer != integer;
}

const char *field_label(const struct field *field, const uint8_t *bytes, int64_t *label,
                        struct buffer *scratch)
{
    __int128_t integer;
    char space[MAX_NUMBER_LENGTH + 1];
    *label = 0;
    if (is_integral(field))
        return load_integral(field, bytes, &integer) ? label_from_integer(integer, label)
                                                     : label_missing;
    if (is_plain_digits(field))
        return label_from_text(load_digits(field, bytes, space), PLAIN_NOTATION, label);
    if (field_is_text(field)) {
        load_text(field, bytes, scratch);
        return label_from_text(scratch->bytes, PLAIN_NOTATION, label);
    }
    size_t size = field->kind == FIELD_FLOAT ? field->size : sizeof(double);
    int bits = size == 2 ? HALF_MANT_DIG : size == 4 ? FLT_MANT_DIG : DBL_MANT_DIG;
    return label_from_real(size > 8 ? load_long_double(field, bytes) : load_real(field, bytes),
                           bits, label);
}

static char *write_number(const struct field *field, const uint8_t *bytes, char *text)
{
    __int128_t integer = 0;
    if (is_integral(field) && !load_integral(field, bytes, &integer))
        return text;
    if (is_integral(field) && integer >= INT64_MIN && integer <= UINT64_MAX)
        return integer < 0 ? decimal_signed(text, (int64_t)integer)
                           : decimal_unsigned(text, (uint64_t)integer);
    double value = load_real(field, bytes);
    return isnan(value)
               ? text
               : decimal_shortest(text, field_fits_float32(field) ? KNND_F32 : KNND_F64, value);
}

bool field_write(const struct field *field, const uint8_t *bytes, struct buffer *text)
{
    char space[MAX_NUMBER_LENGTH + 1];
    text->size = 0;
    if (field_is_text(field)) {
        load_text(field, bytes, text);
    } else if (is_plain_digits(field)) {
        const char *digits = load_digits(field, bytes, space);
        buffer_add(text, digits, strlen(digits));
    } else {
        buffer_add(text, space, (size_t)(write_number(field, bytes, space) - space));
        return true;
    }
    return false;
}
