#include "client/cli/table/npy_value.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "client/cli/table/label.h"

#define HALF_MANT_DIG 11

union value {
    uint8_t bytes[16];
    int64_t i;
    uint64_t u;
    uint16_t f16;
    float f32;
    double f64;
    long double wide;
};

/* In the host's order, with integers widened. */
static void load(union value *value, const struct npy_header *header, const uint8_t *bytes)
{
    bool negative = header->kind == 'i' && bytes[header->big_endian ? 0 : header->size - 1] >> 7;
    memset(value->bytes, negative ? 0xff : 0, sizeof value->bytes);
    for (unsigned i = 0; i < header->size; i++)
        value->bytes[i] = bytes[header->big_endian ? header->size - 1 - i : i];
}

static double from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31  ? (fraction != 0 ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -size : size;
}

double npy_real(const struct npy_header *header, const uint8_t *bytes)
{
    union value value;
    load(&value, header, bytes);
    if (header->kind != 'f')
        return header->kind == 'i' ? (double)value.i : (double)value.u;
    switch (header->size) {
    case 2:
        return from_half(value.f16);
    case 4:
        return value.f32;
    case 8:
        return value.f64;
    default:
        return (double)value.wide;
    }
}

const char *npy_label(const struct npy_header *header, const uint8_t *bytes, int64_t *label)
{
    union value value;
    load(&value, header, bytes);
    if (header->kind == 'i') {
        *label = value.i;
        return NULL;
    }
    if (header->kind != 'f')
        return label_from_unsigned(value.u, label);
    int bits = header->size == 2 ? HALF_MANT_DIG : header->size == 4 ? FLT_MANT_DIG : DBL_MANT_DIG;
    return label_from_real(header->size > 8 ? value.wide : npy_real(header, bytes), bits, label);
}
