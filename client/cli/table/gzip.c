#include "client/cli/table/gzip.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <zlib.h>

#include "client/cli/console.h"

#define ONLY_GZIP (16 + MAX_WBITS)

struct gzip {
    struct decoder decoder;
    z_stream stream;
    bool between_members;
};

static bool step(struct gzip *gzip, struct input *source)
{
    z_stream *stream = &gzip->stream;
    /* Tapes and some archivers pad with zeros. */
    if (gzip->between_members && *input_bytes(source) == '\0') {
        input_take(source, 1);
        return true;
    }
    stream->next_in = (Bytef *)input_bytes(source);
    stream->avail_in = (uInt)input_held(source);
    int status = inflate(stream, Z_NO_FLUSH);
    input_take(source, input_held(source) - stream->avail_in);
    if (status == Z_MEM_ERROR)
        out_of_memory();
    gzip->between_members = status == Z_STREAM_END;
    if (gzip->between_members)
        status = inflateReset(stream);
    return status == Z_OK || COMPLAIN("%s: its gzip data is damaged: %s", source->name,
                                      stream->msg != NULL ? stream->msg : zError(status));
}

static bool decode(struct decoder *decoder, struct input *source, char *bytes, size_t room,
                   size_t *got)
{
    struct gzip *gzip = (struct gzip *)decoder;
    gzip->stream.next_out = (Bytef *)bytes;
    gzip->stream.avail_out = (uInt)MIN(room, UINT_MAX);
    for (*got = 0; *got == 0; *got = (size_t)((char *)gzip->stream.next_out - bytes)) {
        if (!input_want(source, 1))
            return false;
        if (input_held(source) == 0)
            return gzip->between_members ||
                   COMPLAIN("%s: truncated: it ends within its gzip data", source->name);
        if (!step(gzip, source))
            return false;
    }
    return true;
}

static void free_gzip(struct decoder *decoder)
{
    inflateEnd(&((struct gzip *)decoder)->stream);
    free(decoder);
}

struct decoder *gzip_decoder(void)
{
    struct gzip *gzip = allocate(1, sizeof *gzip);
    gzip->decoder = (struct decoder){decode, free_gzip};
    if (inflateInit2(&gzip->stream, ONLY_GZIP) != Z_OK)
        out_of_memory();
    return &gzip->decoder;
}
