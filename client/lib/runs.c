#include "client/lib/runs.h"

#include <stdlib.h>

bool runs_check(knnd_call *call, const struct runs *runs, size_t rows)
{
    const uint64_t *offsets = runs->offsets;
    if (rows > 0 && offsets == NULL)
        call_fail(call, KNND_INVALID, "the offsets are NULL");
    for (size_t row = 0; call->status == KNND_PENDING && offsets != NULL && row < rows; row++) {
        if (offsets[row + 1] < offsets[row] || offsets[row + 1] - offsets[row] > UINT32_MAX)
            call_fail(call, KNND_INVALID, "row %zu ends before it starts, or far beyond", row);
        else if (offsets[row + 1] > offsets[row] && runs->units == NULL)
            call_fail(call, KNND_INVALID, "row %zu is not empty, but its array is NULL", row);
    }
    return call->status == KNND_PENDING;
}

size_t runs_fitting(const knnd_call *call, const struct runs *runs, size_t first, size_t rows,
                    struct allowance allowance)
{
    size_t room = call_rows_per_request(call, 1, allowance.bytes, 0), fit = 0;
    for (size_t size = 0; fit < rows; fit++) {
        size_t units = runs->offsets[first + fit + 1] - runs->offsets[first + fit];
        size +=
            sizeof(uint32_t) + allowance.per_row + units * (runs->unit_size + allowance.per_unit);
        if (size > room && fit > 0)
            break;
    }
    return fit;
}

bool runs_lengths(knnd_call *call, const struct runs *runs, size_t first, size_t rows,
                  ProtobufCBinaryData *lengths)
{
    uint32_t *each = calloc(rows + 1, sizeof *each);
    if (each == NULL) {
        call_fail(call, KNND_NO_MEMORY, "out of memory");
        return false;
    }
    for (size_t i = 0; i < rows; i++)
        each[i] = (uint32_t)(runs->offsets[first + i + 1] - runs->offsets[first + i]);
    *lengths = (ProtobufCBinaryData){rows * sizeof *each, (uint8_t *)each};
    return true;
}
