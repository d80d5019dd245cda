/* Lays answers out in the caller's arrays, which have a fixed shape. */
#include <math.h>
#include <string.h>

#include "client/lib/piece.h"

static void pad(const struct output *output, size_t from, size_t to)
{
    for (size_t at = from; output->ids != NULL && at < to; at++)
        output->ids[at] = -1;
    for (size_t at = from; output->distances != NULL && at < to; at++)
        real_set(output->dtype, output->distances, at, INFINITY);
    for (size_t at = from; output->keys != NULL && at < to; at++)
        real_set(output->dtype, output->keys, at, INFINITY);
}

static void store_neighbours(const struct output *output, size_t k, size_t first_row,
                             const struct piece *piece)
{
    struct stretch at = {.to = first_row * k};
    for (size_t row = 0; row < piece->rows; row++) {
        at.count += piece->counts[row];
        if (piece->counts[row] == k && row + 1 < piece->rows)
            continue; /* full rows go together */
        if (output->ids != NULL)
            piece_copy_ids(piece, output->ids, at);
        piece_copy_reals(piece, output->dtype, output->distances, output->keys, at);
        size_t end = (first_row + row + 1) * k;
        pad(output, at.to + at.count, end);
        at = (struct stretch){.to = end, .from = at.from + at.count};
    }
}

void arrays_store(const knnd_query *query, size_t first_row, const struct piece *piece)
{
    const struct output *output = &query->output;
    if (output->counts != NULL && piece->rows > 0)
        memcpy(output->counts + first_row, piece->counts, piece->rows * sizeof *output->counts);
    if (output->form == FORM_KTH)
        piece_copy_reals(piece, output->dtype, output->distances, NULL,
                         (struct stretch){.to = first_row, .count = piece->rows});
    else if (output_detail(output) != KNND__DETAIL__DETAIL_COUNTS)
        store_neighbours(output, query->k, first_row, piece);
}
