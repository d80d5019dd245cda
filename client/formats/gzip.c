#include "client/formats/gzip.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "client/formats/console.h"

#define ONLY_GZIP (16 + MAX_WBITS)
#define BLOCK_SIZE ((size_t)1 << 20)

/* Inflating takes as long as parsing, so a thread makes the next portion while one is read. It
 * neither reads the file nor reports anything, and so can always be waited for. */
struct gzip {
    struct decoder decoder;
    Bytef *ready;
    size_t start, end; /* of what is unread in that */
    bool in_progress, threaded;
    pthread_t thread;

    /* The thread's, from start_block() to finish_block(), as are the bytes that the source holds.
     */
    z_stream stream;
    Bytef *next;
    int status;
    bool between_members;
};

static void *inflate_block(void *context)
{
    struct gzip *gzip = context;
    z_stream *stream = &gzip->stream;
    while (gzip->status == Z_OK && stream->avail_in > 0 && stream->avail_out > 0) {
        /* Tapes and some archivers pad with zeros. */
        if (gzip->between_members && *stream->next_in == 0) {
            stream->next_in++;
            stream->avail_in--;
            continue;
        }
        int status = inflate(stream, Z_NO_FLUSH);
        gzip->between_members = status == Z_STREAM_END;
        gzip->status = gzip->between_members ? inflateReset(stream) : status;
    }
    return NULL;
}

/* Begins nothing after damage, or at the source's end. */
static bool start_block(struct gzip *gzip, struct input *source)
{
    if (gzip->status != Z_OK)
        return true;
    if (!input_fill(source, BLOCK_SIZE / 2))
        return false;
    gzip->in_progress = input_buffered(source) > 0;
    gzip->stream.next_in = (Bytef *)input_bytes(source);
    gzip->stream.avail_in = (uInt)input_buffered(source);
    gzip->stream.next_out = gzip->next;
    gzip->stream.avail_out = BLOCK_SIZE;
    gzip->threaded =
        gzip->in_progress && pthread_create(&gzip->thread, NULL, inflate_block, gzip) == 0;
    return true;
}

static void finish_block(struct gzip *gzip, struct input *source)
{
    if (gzip->threaded)
        pthread_join(gzip->thread, NULL);
    else
        inflate_block(gzip);
    gzip->in_progress = gzip->threaded = false;
    input_consume(source, input_buffered(source) - gzip->stream.avail_in);

    Bytef *drained = gzip->ready;
    gzip->ready = gzip->next;
    gzip->next = drained;
    gzip->start = 0;
    gzip->end = BLOCK_SIZE - gzip->stream.avail_out;
}

static bool check_end(const struct gzip *gzip, const char *name)
{
    if (gzip->status == Z_MEM_ERROR)
        out_of_memory();
    if (gzip->status != Z_OK)
        return COMPLAIN("%s: its gzip data is damaged: %s", name,
                        gzip->stream.msg != NULL ? gzip->stream.msg : zError(gzip->status));
    return gzip->between_members || COMPLAIN("%s: truncated: it ends within its gzip data", name);
}

static bool decode_gzip(struct decoder *decoder, struct input *source, char *bytes, size_t room,
                        size_t *got)
{
    struct gzip *gzip = (struct gzip *)decoder;
    do {
        if (gzip->in_progress && gzip->start == gzip->end)
            finish_block(gzip, source);
        if (!gzip->in_progress && !start_block(gzip, source))
            return false;
    } while (gzip->in_progress && gzip->start == gzip->end);

    *got = MIN(room, gzip->end - gzip->start);
    memcpy(bytes, gzip->ready + gzip->start, *got);
    gzip->start += *got;
    return *got > 0 || check_end(gzip, source->name);
}

static void free_gzip(struct decoder *decoder)
{
    struct gzip *gzip = (struct gzip *)decoder;
    if (gzip->threaded)
        pthread_join(gzip->thread, NULL);
    inflateEnd(&gzip->stream);
    free(gzip->ready);
    free(gzip->next);
    free(gzip);
}

struct decoder *gzip_decoder(void)
{
    struct gzip *gzip = allocate(1, sizeof *gzip);
    gzip->decoder = (struct decoder){decode_gzip, free_gzip};
    gzip->ready = must(malloc(BLOCK_SIZE));
    gzip->next = must(malloc(BLOCK_SIZE));
    if (inflateInit2(&gzip->stream, ONLY_GZIP) != Z_OK)
        out_of_memory();
    return &gzip->decoder;
}
