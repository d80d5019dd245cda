/* Rows of any lengths, end to end in a caller's array: of items, of values, or of text. */
#ifndef CLIENT_LIB_RUNS_H
#define CLIENT_LIB_RUNS_H

#include "client/lib/client.h"

struct runs {
    const void *units;
    size_t unit_size;
    const uint64_t *offsets; /* [row], and then the end */
};

/* Fails the call unless so many rows could be sent. */
bool runs_check(knnd_call *call, const struct runs *runs, size_t rows);

/* What one request may take, in bytes, and what it spends besides the units themselves. */
struct allowance {
    size_t bytes, per_row, per_unit;
};

/* How many of that many rows from `first` fit; at least 1, if there are any. */
size_t runs_fitting(const knnd_call *call, const struct runs *runs, size_t first, size_t rows,
                    struct allowance allowance);

/* A `bytes` field that borrows those rows. */
static inline ProtobufCBinaryData runs_bytes(const struct runs *runs, size_t first, size_t rows)
{
    return rows == 0 ? (ProtobufCBinaryData){0}
                     : bytes_of(runs->units, runs->unit_size, runs->offsets[first],
                                runs->offsets[first + rows] - runs->offsets[first]);
}

/* Sets a field of their lengths, whose data is to free; or fails the call. */
bool runs_lengths(knnd_call *call, const struct runs *runs, size_t first, size_t rows,
                  ProtobufCBinaryData *lengths);

#endif
