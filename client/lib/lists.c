/* Hands lists to the caller's receiver, aligned and widened, a trayful at a time. */
#include <stdlib.h>
#include <sys/param.h>

#include "client/lib/piece.h"

/* Small enough to be still in a core's cache when the receiver reads it. */
#define TRAY_SIZE ((size_t)1 << 14)

struct tray {
    uint32_t counts[TRAY_SIZE];
    int64_t ids[TRAY_SIZE];
    union {
        float narrow[TRAY_SIZE];
        double wide[TRAY_SIZE];
    } distances, keys;
};

/* How much of a piece has been delivered. */
struct cursor {
    size_t row, rank, neighbours;
};

/* Takes as many whole lists as fit, or else as much of one. */
static knnd_lists take_counts(struct tray *tray, const struct piece *piece, struct cursor *cursor)
{
    knnd_lists lists = {.first_row = piece->message->first_row + cursor->row,
                        .counts = tray->counts};
    while (cursor->row < piece->rows && lists.rows < TRAY_SIZE && !lists.continued) {
        size_t left = piece->counts[cursor->row] - cursor->rank;
        if (lists.rows > 0 && lists.total + left > TRAY_SIZE)
            break;
        size_t count = MIN(left, TRAY_SIZE);
        tray->counts[lists.rows++] = (uint32_t)count;
        lists.total += count;
        lists.continued = count < left;
        cursor->rank = lists.continued ? cursor->rank + count : 0;
        cursor->row += !lists.continued;
    }
    lists.continued |= cursor->row == piece->rows && piece->message->continued;
    return lists;
}

static knnd_lists take(struct tray *tray, const struct output *output, const struct piece *piece,
                       struct cursor *cursor)
{
    knnd_lists lists = take_counts(tray, piece, cursor);
    const struct stretch at = {.from = cursor->neighbours, .count = lists.total};
    void *distances = output_has_reals(output) ? &tray->distances : NULL;
    void *keys = output_has_keys(output) ? &tray->keys : NULL;
    piece_copy_ids(piece, tray->ids, at);
    piece_copy_reals(piece, output->dtype, distances, keys, at);
    cursor->neighbours += lists.total;

    lists.ids = tray->ids;
    lists.distances = distances;
    lists.keys = keys;
    return lists;
}

static void deliver_from(knnd_call *call, const struct output *output, const struct piece *piece,
                         struct cursor cursor)
{
    knnd_client *client = call->client;
    if (client->tray == NULL && (client->tray = malloc(sizeof *client->tray)) == NULL) {
        call_fail(call, KNND_NO_MEMORY, "out of memory");
        return;
    }
    while (cursor.row < piece->rows && call->status == KNND_PENDING) {
        const knnd_lists lists = take(client->tray, output, piece, &cursor);
        if (!output->receiver(&lists, output->context))
            call_fail(call, KNND_CANCELLED, "the receiver stopped the search");
    }
}

bool lists_deliver(knnd_call *call, const struct output *output, const struct piece *piece,
                   struct bookmark *bookmark)
{
    if (piece->rows == 0)
        return true;
    size_t known = bookmark->delivered - bookmark->seen;
    bool continued = piece->message->continued, ends_a_list = piece->rows > 1 || !continued;
    if (ends_a_list && known > piece->counts[0])
        return false;

    if (ends_a_list)
        *bookmark = (struct bookmark){0};
    if (continued)
        bookmark->seen += piece->counts[piece->rows - 1];
    if (ends_a_list || bookmark->seen > bookmark->delivered) {
        bookmark->delivered = bookmark->seen;
        retry_progress(call);
        deliver_from(call, output, piece, (struct cursor){.rank = known, .neighbours = known});
    }
    return true;
}
