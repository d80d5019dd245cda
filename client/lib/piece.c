#include "client/lib/piece.h"

#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

/* An array of this many ids is gone from the cache before its caller reads it. */
#define UNCACHED_IDS ((size_t)1 << 20)
/* A shorter stretch is mostly parts of cache lines. */
#define WORTH_STREAMING 512

bool counts_add_up(ProtobufCBinaryData counts, uint32_t most, size_t *total)
{
    const loose_u32 *each = (const void *)counts.data;
    size_t sum = 0;
    uint32_t excess = 0;
    for (size_t row = 0; row < counts.len / sizeof *each; row++) {
        sum += each[row];
        excess |= each[row] > most;
    }
    *total = sum;
    return excess == 0 && counts.len % sizeof *each == 0;
}

bool ids_agree(ProtobufCBinaryData ids, ProtobufCBinaryData labels, const knnd_query *query,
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

bool piece_open(struct piece *piece, const Knnd__Neighbours *message, const knnd_query *query)
{
    const struct output *output = &query->output;
    *piece = (struct piece){
        .message = message,
        .dtype = (knnd_dtype)message->dtype,
        .rows = message->counts.len / sizeof(uint32_t),
        .counts = (const void *)message->counts.data,
        .is_uncached = output->form == FORM_ARRAYS && query->rows * query->k >= UNCACHED_IDS,
    };
    bool may_continue = output->form == FORM_LISTS && !query_has_k(query) && piece->rows > 0;
    if (!dtype_is_real(piece->dtype) || (message->continued && !may_continue))
        return false;
    if (output->form == FORM_KTH) {
        piece->rows = message->distances.len / real_size(piece->dtype);
        return message->counts.len == 0 && has_reals(piece, output, piece->rows);
    }

    size_t total;
    return counts_add_up(message->counts, query_has_k(query) ? query->k : UINT32_MAX, &total) &&
           (output_detail(output) == KNND__DETAIL__DETAIL_COUNTS ||
            ids_agree(message->ids, message->labels, query, total)) &&
           (!output_has_reals(output) || has_reals(piece, output, total));
}

static void copy(void *to, const uint8_t *from, size_t size, struct stretch at)
{
    if (at.count > 0)
        memcpy((char *)to + at.to * size, from + at.from * size, at.count * size);
}

/* An ordinary store first reads its cache line, and for a large array that takes longer than the
 * socket does. Returns false if this CPU has no other kind. */
static bool stream_ids(int64_t *to, const loose_u32 *numbers, size_t count)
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

void piece_copy_ids(const struct piece *piece, int64_t *restrict ids, struct stretch at)
{
    const loose_u32 *numbers = (const void *)piece->message->ids.data;
    bool streams = piece->is_uncached && at.count >= WORTH_STREAMING;
    if (piece->message->labels.len > 0) {
        copy(ids, piece->message->labels.data, sizeof *ids, at);
    } else if (!streams || !stream_ids(ids + at.to, numbers + at.from, at.count)) {
        for (size_t i = 0; i < at.count; i++)
            ids[at.to + i] = numbers[at.from + i];
    }
}

static void copy_reals(knnd_dtype dtype, void *restrict reals, knnd_dtype found_type,
                       const uint8_t *found, struct stretch at)
{
    if (dtype == found_type) {
        copy(reals, found, real_size(dtype), at);
    } else if (dtype == KNND_F64) {
        for (size_t i = 0; i < at.count; i++)
            ((double *)reals)[at.to + i] = ((const loose_float *)found)[at.from + i];
    } else {
        for (size_t i = 0; i < at.count; i++)
            ((float *)reals)[at.to + i] = (float)((const loose_double *)found)[at.from + i];
    }
}

void piece_copy_reals(const struct piece *piece, knnd_dtype dtype, void *distances, void *keys,
                      struct stretch at)
{
    if (distances != NULL)
        copy_reals(dtype, distances, piece->dtype, piece->message->distances.data, at);
    if (keys != NULL)
        copy_reals(dtype, keys, piece->dtype, piece->message->keys.data, at);
}
