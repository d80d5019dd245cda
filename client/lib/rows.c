/* The caller's input rows, as a plain or a ragged array: checking them, and cutting them into
 * requests that fit the server's frames. */
#include <stdlib.h>
#include <sys/param.h>

#include "client/lib/client.h"

/* An upper bound on the bytes that a request takes besides its rows. */
#define ENVELOPE_BYTES ((size_t)1 << 10)

bool array_check(knnd_call *call, knnd_dtype dtype, const void *points, size_t rows,
                 uint32_t dimensions)
{
    if (!dtype_is_real(dtype) && dtype != KNND_I64)
        call_fail(call, KNND_INVALID,
                  "the dtype must be KNND_F32 or KNND_F64, or to match KNND_I64");
    else if (dimensions == 0)
        call_fail(call, KNND_INVALID, "points need at least one dimension");
    else if (points == NULL && rows > 0)
        call_fail(call, KNND_INVALID, "the points are NULL");
    return call->status == KNND_PENDING;
}

size_t array_rows_per_request(const knnd_call *call, size_t row_size, size_t bytes, size_t fixed)
{
    size_t taken = ENVELOPE_BYTES + fixed;
    size_t room = MAX(call->client->connection.server.max_frame, taken) - taken;
    return MAX(MIN(bytes, room) / MAX(row_size, 1), 1);
}

bool ragged_check(knnd_call *call, const struct ragged_rows *ragged, size_t rows)
{
    const uint64_t *offsets = ragged->offsets;
    if (rows > 0 && offsets == NULL)
        call_fail(call, KNND_INVALID, "the offsets are NULL");
    for (size_t row = 0; call->status == KNND_PENDING && offsets != NULL && row < rows; row++) {
        if (offsets[row + 1] < offsets[row] || offsets[row + 1] - offsets[row] > UINT32_MAX)
            call_fail(call, KNND_INVALID, "row %zu ends before it starts, or far beyond", row);
        else if (offsets[row + 1] > offsets[row] && ragged->elements == NULL)
            call_fail(call, KNND_INVALID, "row %zu is not empty, but its array is NULL", row);
    }
    return call->status == KNND_PENDING;
}

size_t ragged_rows_per_request(const knnd_call *call, const struct ragged_rows *ragged,
                               size_t first, size_t rows, struct ragged_budget budget)
{
    size_t room = array_rows_per_request(call, 1, budget.bytes, 0), fit = 0;
    for (size_t size = 0; fit < rows; fit++) {
        size_t elements = ragged->offsets[first + fit + 1] - ragged->offsets[first + fit];
        size += sizeof(uint32_t) + budget.per_row +
                elements * (ragged->element_size + budget.per_element);
        if (size > room && fit > 0)
            break;
    }
    return fit;
}

ProtobufCBinaryData ragged_bytes(const struct ragged_rows *ragged, size_t first, size_t rows)
{
    if (rows == 0)
        return (ProtobufCBinaryData){0};
    const uint64_t *offsets = ragged->offsets + first;
    return bytes_of(ragged->elements, ragged->element_size, offsets[0], offsets[rows] - offsets[0]);
}

bool ragged_lengths(knnd_call *call, const struct ragged_rows *ragged, size_t first, size_t rows,
                    ProtobufCBinaryData *lengths)
{
    uint32_t *each = calloc(rows + 1, sizeof *each);
    if (each == NULL) {
        call_fail_no_memory(call);
        return false;
    }
    for (size_t i = 0; i < rows; i++)
        each[i] = (uint32_t)(ragged->offsets[first + i + 1] - ragged->offsets[first + i]);
    *lengths = (ProtobufCBinaryData){rows * sizeof *each, (uint8_t *)each};
    return true;
}
