#include "client/lib/runs.h"

#include <stdlib.h>

bool runs_check(knnd_call *call, const struct runs *runs, size_t rows)
{
    const uint64_t *starts = runs->starts;
    if (rows > 0 && starts == NULL)
        call_fail(call, KNND_INVALID, "the starts are NULL");
    for (size_t row = 0; call->status == KNND_PENDING && starts != NULL && row < rows; row++) {
        if (starts[row + 1] < starts[row] || starts[row + 1] - starts[row] > UINT32_MAX)
            call_fail(call, KNND_INVALID, "row %zu ends before it starts, or far beyond", row);
        else if (starts[row + 1] > starts[row] && runs->units == NULL)
            call_fail(call, KNND_INVALID, "row %zu is not empty, but its array is NULL", row);
    }
    return call->status == KNND_PENDING;
}

size_t runs_fitting(const knnd_call *call, const struct runs *runs, size_t first, size_t rows,
                    struct allowance allowance)
{
    size_t room = call_rows_per_request(call, 1, allowance.bytes, 0), fit = 0;
    for (size_t size = 0; fit < rows; fit++) {
        size_t units = runs->starts[first + fit + 1] - runs->starts[first + fit];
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
        each[i] = (uint32_t)(runs->starts[first + i + 1] - runs->starts[first + i]);
    *lengths = (ProtobufCBinaryData){rows * sizeof *each, (uint8_t *)each};
    return true;
}
