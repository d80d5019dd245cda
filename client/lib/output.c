/* Checks a search's replies against its query, and moves them to the caller's output: arrays of a
 * fixed shape, lists for a receiver, pair counts or matches. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/lib/query.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

/* An array of this many ids is gone from the cache before its caller reads it. */
#define UNCACHED_IDS ((size_t)1 << 20)
/* A shorter span is mostly parts of cache lines, which streaming stores write slowly. */
#define MIN_STREAMED_IDS 512

/* ---- Checking ---- */

/* Sums the counts. Returns false if any is above `most`, or cut short. */
static bool counts_add_up(ProtobufCBinaryData counts, uint32_t most, size_t *total)
{
    const unaligned_u32 *each = (const void *)counts.data;
    size_t sum = 0;
    uint32_t excess = 0;
    for (size_t row = 0; row < counts.len / sizeof *each; row++) {
        sum += each[row];
        excess |= each[row] > most;
    }
    *total = sum;
    return excess == 0 && counts.len % sizeof *each == 0;
}

static bool ids_agree(ProtobufCBinaryData ids, ProtobufCBinaryData labels, const knnd_query *query,
                      size_t total)
{
    if (labels.len > 0)
        return !query->row_numbers && labels.len == total * sizeof(int64_t);
    return ids.len == total * sizeof(uint32_t);
}

static bool has_reals(const struct piece *piece, const struct output *output, size_t total)
{
    size_t size = total * real_size(piece->dtype);
    return piece->message->distances.len == size &&
           (!output_has_keys(output) || piece->message->keys.len == size);
}

bool piece_check(struct piece *piece, const Knnd__Neighbours *message, const knnd_query *query)
{
    const struct output *output = &query->output;
    *piece = (struct piece){
        .message = message,
        .dtype = (knnd_dtype)message->dtype,
        .rows = message->counts.len / sizeof(uint32_t),
        .counts = (const void *)message->counts.data,
        .is_uncached = output->kind == OUTPUT_ARRAYS && query->rows * query->k >= UNCACHED_IDS,
    };
    bool may_continue = output->kind == OUTPUT_LISTS && !query_has_k(query) && piece->rows > 0;
    if (!dtype_is_real(piece->dtype) || (message->continued && !may_continue))
        return false;
    if (output->kind == OUTPUT_KTH) {
        piece->rows = message->distances.len / real_size(piece->dtype);
        return message->counts.len == 0 && has_reals(piece, output, piece->rows);
    }

    size_t total;
    return counts_add_up(message->counts, query_has_k(query) ? query->k : UINT32_MAX, &total) &&
           (output_detail(output) == KNND__DETAIL__DETAIL_COUNTS ||
            ids_agree(message->ids, message->labels, query, total)) &&
           (!output_has_reals(output) || has_reals(piece, output, total));
}

/* ---- Copying neighbours ---- */

/* Some of a piece's neighbours, and where in an array they go. */
struct copy_range {
    size_t to, from, count;
};

static void copy(void *to, const uint8_t *from, size_t size, struct copy_range at)
{
    if (at.count > 0)
        memcpy((char *)to + at.to * size, from + at.from * size, at.count * size);
}

/* Widens ids by non-temporal stores, or returns false if this CPU has none. An ordinary store first
 * reads its cache line, which for a large array takes longer than the socket does. */
static bool stream_ids(int64_t *to, const unaligned_u32 *numbers, size_t count)
{
#ifdef __x86_64__
    for (size_t i = 0; i < count; i++)
        _mm_stream_si64((long long *)&to[i], numbers[i]);
    _mm_sfence();
    return true;
#else
    (void)to, (void)numbers, (void)count;
    return false;
#endif
}

/* Copies the piece's labels if it has any, or else its row numbers. */
static void piece_copy_ids(const struct piece *piece, int64_t *restrict ids, struct copy_range at)
{
    const unaligned_u32 *numbers = (const void *)piece->message->ids.data;
    bool streams = piece->is_uncached && at.count >= MIN_STREAMED_IDS;
    if (piece->message->labels.len > 0) {
        copy(ids, piece->message->labels.data, sizeof *ids, at);
    } else if (!streams || !stream_ids(ids + at.to, numbers + at.from, at.count)) {
        for (size_t i = 0; i < at.count; i++)
            ids[at.to + i] = numbers[at.from + i];
    }
}

static void copy_reals(knnd_dtype dtype, void *restrict reals, knnd_dtype found_type,
                       const uint8_t *found, struct copy_range at)
{
    if (dtype == found_type) {
        copy(reals, found, real_size(dtype), at);
    } else if (dtype == KNND_F64) {
        for (size_t i = 0; i < at.count; i++)
            ((double *)reals)[at.to + i] = ((const unaligned_float *)found)[at.from + i];
    } else {
        for (size_t i = 0; i < at.count; i++)
            ((float *)reals)[at.to + i] = (float)((const unaligned_double *)found)[at.from + i];
    }
}

/* Fills whichever of the two arrays is not NULL, converting to `dtype`. */
static void piece_copy_reals(const struct piece *piece, knnd_dtype dtype, void *distances,
                             void *keys, struct copy_range at)
{
    if (distances != NULL)
        copy_reals(dtype, distances, piece->dtype, piece->message->distances.data, at);
    if (keys != NULL)
        copy_reals(dtype, keys, piece->dtype, piece->message->keys.data, at);
}

/* ---- Arrays ---- */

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
    struct copy_range at = {.to = first_row * k};
    for (size_t row = 0; row < piece->rows; row++) {
        at.count += piece->counts[row];
        if (piece->counts[row] == k && row + 1 < piece->rows)
            continue; /* full rows go together */
        if (output->ids != NULL)
            piece_copy_ids(piece, output->ids, at);
        piece_copy_reals(piece, output->dtype, output->distances, output->keys, at);
        size_t end = (first_row + row + 1) * k;
        pad(output, at.to + at.count, end);
        at = (struct copy_range){.to = end, .from = at.from + at.count};
    }
}

void arrays_store(const knnd_query *query, size_t first_row, const struct piece *piece)
{
    const struct output *output = &query->output;
    if (output->counts != NULL && piece->rows > 0)
        memcpy(output->counts + first_row, piece->counts, piece->rows * sizeof *output->counts);
    if (output->kind == OUTPUT_KTH)
        piece_copy_reals(piece, output->dtype, output->distances, NULL,
                         (struct copy_range){.to = first_row, .count = piece->rows});
    else if (output_detail(output) != KNND__DETAIL__DETAIL_COUNTS)
        store_neighbours(output, query->k, first_row, piece);
}

/* ---- Lists: the receiver gets them aligned and widened, one buffer at a time ---- */

/* Small enough to be still in a core's cache when the receiver reads it. */
#define LIST_BUFFER_SIZE ((size_t)1 << 14)

struct list_buffer {
    uint32_t counts[LIST_BUFFER_SIZE];
    int64_t ids[LIST_BUFFER_SIZE];
    union {
        float narrow[LIST_BUFFER_SIZE];
        double wide[LIST_BUFFER_SIZE];
    } distances, keys;
};

/* How much of a piece has been delivered. */
struct cursor {
    size_t row, rank, neighbours;
};

/* Takes as many whole lists as fit, or else as much of one. */
static knnd_lists take_counts(struct list_buffer *list_buffer, const struct piece *piece,
                              struct cursor *cursor)
{
    knnd_lists lists = {.first_row = piece->message->first_row + cursor->row,
                        .counts = list_buffer->counts};
    while (cursor->row < piece->rows && lists.rows < LIST_BUFFER_SIZE && !lists.continued) {
        size_t left = piece->counts[cursor->row] - cursor->rank;
        if (lists.rows > 0 && lists.total + left > LIST_BUFFER_SIZE)
            break;
        size_t count = MIN(left, LIST_BUFFER_SIZE);
        list_buffer->counts[lists.rows++] = (uint32_t)count;
        lists.total += count;
        lists.continued = count < left;
        cursor->rank = lists.continued ? cursor->rank + count : 0;
        cursor->row += !lists.continued;
    }
    lists.continued |= cursor->row == piece->rows && piece->message->continued;
    return lists;
}

static void deliver_from(knnd_call *call, const struct output *output, const struct piece *piece,
                         struct cursor cursor)
{
    knnd_client *client = call->client;
    if (client->list_buffer == NULL &&
        (client->list_buffer = malloc(sizeof *client->list_buffer)) == NULL) {
        call_fail_no_memory(call);
        return;
    }
    struct list_buffer *buffer = client->list_buffer;
    void *distances = output_has_reals(output) ? &buffer->distances : NULL;
    void *keys = output_has_keys(output) ? &buffer->keys : NULL;
    while (cursor.row < piece->rows && call->status == KNND_PENDING) {
        knnd_lists lists = take_counts(buffer, piece, &cursor);
        const struct copy_range at = {.from = cursor.neighbours, .count = lists.total};
        piece_copy_ids(piece, buffer->ids, at);
        piece_copy_reals(piece, output->dtype, distances, keys, at);
        cursor.neighbours += lists.total;
        lists.ids = buffer->ids;
        lists.distances = distances;
        lists.keys = keys;
        if (!output->receiver(&lists, output->context))
            call_fail(call, KNND_CANCELLED, "the receiver stopped the search");
    }
}

bool lists_deliver(knnd_call *call, const struct output *output, const struct piece *piece,
                   struct resume_point *resume)
{
    if (piece->rows == 0)
        return true;
    size_t known = resume->delivered - resume->seen;
    bool continued = piece->message->continued, ends_a_list = piece->rows > 1 || !continued;
    if (ends_a_list && known > piece->counts[0])
        return false;

    if (ends_a_list)
        *resume = (struct resume_point){0};
    if (continued)
        resume->seen += piece->counts[piece->rows - 1];
    if (ends_a_list || resume->seen > resume->delivered) {
        resume->delivered = resume->seen;
        retry_progress(call);
        deliver_from(call, output, piece, (struct cursor){.rank = known, .neighbours = known});
    }
    return true;
}

/* ---- Pair counts ---- */

void pairs_clear(const knnd_query *query)
{
    const struct output *output = &query->output;
    if (output->bins != NULL)
        memset(output->bins, 0, (query->edge_count - 1) * sizeof *output->bins);
    if (output->below != NULL)
        *output->below = 0;
    if (output->above != NULL)
        *output->above = 0;
}

void pairs_add(const knnd_query *query, const Knnd__Pairs *pairs)
{
    const struct output *output = &query->output;
    for (size_t bin = 0; output->bins != NULL && bin < query->edge_count - 1; bin++) {
        uint64_t count;
        memcpy(&count, pairs->counts.data + bin * sizeof count, sizeof count);
        output->bins[bin] += count;
    }
    if (output->below != NULL)
        *output->below += pairs->below;
    if (output->above != NULL)
        *output->above += pairs->above;
}

/* ---- Matches ---- */

static uint32_t word_at(ProtobufCBinaryData words, size_t at)
{
    return ((const unaligned_u32 *)words.data)[at];
}

bool matches_check(const Knnd__Matches *matches, const knnd_query *query, size_t *rows)
{
    size_t total;
    if (!counts_add_up(matches->counts, query->k, &total))
        return false;
    *rows = matches->counts.len / sizeof(uint32_t);
    size_t edits = query->dtype == KNND_TEXT ? total : 0;
    return ids_agree(matches->ids, matches->labels, query, total) &&
           matches->scores.len == total * sizeof(uint32_t) &&
           matches->distances.len == edits * sizeof(uint32_t) && matches->exact.len == edits;
}

static int64_t id_at(const Knnd__Matches *matches, size_t at)
{
    if (matches->labels.len == 0)
        return word_at(matches->ids, at);
    int64_t label;
    memcpy(&label, matches->labels.data + at * sizeof label, sizeof label);
    return label;
}

void matches_store(const Knnd__Matches *matches, const knnd_query *query, size_t first_row)
{
    const struct output *output = &query->output;
    for (size_t row = 0, from = 0; row < matches->counts.len / sizeof(uint32_t); row++) {
        uint32_t count = word_at(matches->counts, row);
        if (output->counts != NULL)
            output->counts[first_row + row] = count;
        for (size_t rank = 0, to = (first_row + row) * query->k; rank < query->k; rank++, to++) {
            bool is_found = rank < count;
            if (output->ids != NULL)
                output->ids[to] = is_found ? id_at(matches, from) : -1;
            if (output->scores != NULL)
                output->scores[to] = is_found ? word_at(matches->scores, from) : 0;
            if (output->edits != NULL)
                output->edits[to] = is_found ? word_at(matches->distances, from) : UINT32_MAX;
            if (output->exact != NULL)
                output->exact[to] = is_found && matches->exact.data[from] != 0;
            from += is_found;
        }
    }
}
