#include "client/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define BUFFER_SIZE ((size_t)256) /* so that small files reach its end */
#else
#define BUFFER_SIZE ((size_t)1 << 20)
#endif
#define MIN_ROOM 16 /* the least space that a decoder needs for its output */

struct decoder {
    /* `room` is at least MIN_ROOM. Sets `got` to 0 only at the end. */
    bool (*decode)(struct decoder *decoder, struct input *source, char *bytes, size_t room,
                   size_t *got);
    void (*free)(struct decoder *decoder);
};

static bool failed(const struct input *input)
{
    return COMPLAIN("%s: %s", input->name, strerror(errno));
}

static bool read_some(struct input *input, char *bytes, size_t room, size_t *got)
{
    if (input->decoder != NULL)
        return input->decoder->decode(input->decoder, input->source, bytes, room, got);
    ssize_t more = TEMP_FAILURE_RETRY(read(input->fd, bytes, room));
    *got = (size_t)MAX(more, 0);
    return more >= 0 || failed(input);
}

/* Reads until less than MIN_ROOM of `size` is unfilled, or the input ends. */
static bool read_most(struct input *input, char *bytes, size_t size, size_t *got)
{
    size_t more;
    for (*got = 0; size - *got >= MIN_ROOM && !input->at_eof; *got += more) {
        if (!read_some(input, bytes + *got, size - *got, &more))
            return false;
        input->at_eof = more == 0;
    }
    return true;
}

static bool refill(struct input *input)
{
    size_t kept = input_buffered(input), got;
    if (kept >= MAX_ROW_SIZE)
        return COMPLAIN("%s: a line is longer than %zu MiB", input->name, MAX_ROW_SIZE >> 20);
    if (input->capacity - kept < MIN_ROOM) {
        input->capacity = MAX(2 * input->capacity, BUFFER_SIZE);
        input->buffer = must(realloc(input->buffer, input->capacity + 1));
    }
    memmove(input->buffer, input_bytes(input), kept);
    bool ok = read_most(input, input->buffer + kept, input->capacity - kept, &got);
    input->start = 0;
    input->end = kept + got;
    input->buffer[input->end] = '\0';
    return ok;
}

bool input_open(struct input *input, const char *path)
{
    bool standard = strcmp(path, "-") == 0;
    *input = (struct input){.name = standard ? STANDARD_INPUT : path, .size = UNKNOWN};
    input->fd =
        standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (input->fd < 0 || fstat(input->fd, &status) != 0)
        return failed(input);
    if (S_ISREG(status.st_mode) && status.st_size > 0 && lseek(input->fd, 0, SEEK_CUR) == 0)
        input->size = (uint64_t)status.st_size;
    return refill(input);
}

void input_close(struct input *input)
{
    if (input->fd >= 0)
        close(input->fd);
    if (input->decoder != NULL) {
        input->decoder->free(input->decoder);
        input_close(input->source);
        free(input->source);
    }
    free(input->buffer);
}

/* Makes the input what the decoder, which it now owns, makes of its remaining bytes. */
static bool push_decoder(struct input *input, struct decoder *decoder)
{
    struct input *source = allocate(1, sizeof *source);
    *source = *input;
    *input = (struct input){source->name, -1, decoder, source, .size = UNKNOWN};
    return refill(input);
}

bool input_fill(struct input *input, size_t size)
{
    while (input_buffered(input) < size && !input->at_eof) {
        if (!refill(input))
            return false;
    }
    return true;
}

bool input_starts_with(const struct input *input, const char *bytes)
{
    return strncmp(input_bytes(input), bytes, strlen(bytes)) == 0;
}

bool input_has_at(const struct input *input, size_t offset, const char *bytes, size_t size)
{
    return input_buffered(input) >= offset + size &&
           memcmp(input_bytes(input) + offset, bytes, size) == 0;
}

struct input input_sample(const struct input *input)
{
    struct input sample = *input;
    while (!input->at_eof && sample.end > sample.start && sample.buffer[sample.end - 1] != '\n' &&
           sample.buffer[sample.end - 1] != '\r')
        sample.end--;
    sample.at_eof = true;
    return sample;
}

/* Consumes up to `most` buffered bytes into `bytes`, and returns how many. */
static size_t copy_buffered(struct input *input, char *bytes, size_t most)
{
    size_t size = MIN(most, input_buffered(input));
    memcpy(bytes, input_bytes(input), size);
    input_consume(input, size);
    return size;
}

bool input_read(struct input *input, void *bytes, size_t size, size_t *got)
{
    size_t direct = 0;
    *got = copy_buffered(input, bytes, size);
    if (size - *got >= BUFFER_SIZE / 16 &&
        !read_most(input, (char *)bytes + *got, size - *got, &direct))
        return false;
    input->consumed += direct;
    *got += direct;
    if (!input_fill(input, size - *got))
        return false;
    *got += copy_buffered(input, (char *)bytes + *got, size - *got);
    return true;
}

bool input_skip(struct input *input, uint64_t size, uint64_t *got)
{
    for (*got = 0;;) {
        size_t step = MIN(size - *got, input_buffered(input));
        input_consume(input, step);
        *got += step;
        if (*got == size || input->at_eof)
            return true;
        if (!refill(input))
            return false;
    }
}

bool input_line(struct input *input, const char **line, size_t *length)
{
    for (size_t at = 0;;) {
        const char *text = input_bytes(input);
        size_t size = input_buffered(input);
        while (at < size && text[at] != '\n' && text[at] != '\r')
            at += 1 + strcspn(text + at + 1, "\n\r");
        /* One more byte is needed, to tell CR from CRLF. */
        if (at + 1 < size || input->at_eof) {
            bool crlf = at + 1 < size && text[at] == '\r' && text[at + 1] == '\n';
            *line = size > 0 ? text : NULL;
            *length = at;
            input_consume(input, MIN(at + 1 + crlf, size));
            return true;
        }
        if (!refill(input))
            return false;
    }
}

static bool cannot_copy(const struct input *input)
{
    return COMPLAIN("cannot keep a copy of %s: %s; $TMPDIR says where", input->name,
                    strerror(errno));
}

/* Opens an unnamed temporary file, or returns -1. Unlike tmpfile(), it heeds $TMPDIR. */
static int open_temporary(void)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/knn-XXXXXX",
             folder != NULL && *folder != '\0' ? folder : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

bool input_make_seekable(struct input *input)
{
    if (input->size != UNKNOWN)
        return true;
    int fd = open_temporary();
    bool ok = fd >= 0 || cannot_copy(input);
    uint64_t start = input->consumed;
    while (ok && input_buffered(input) > 0) {
        ssize_t size = write(fd, input_bytes(input), input_buffered(input));
        input_consume(input, (size_t)MAX(size, 0));
        ok = size >= 0 ? refill(input) : cannot_copy(input);
    }
    struct input origin = *input;
    *input = (struct input){origin.name, fd, .size = origin.consumed - start};
    input_close(&origin);
    return ok && (lseek(input->fd, 0, SEEK_SET) == 0 || failed(input)) && refill(input);
}

bool input_read_at(struct input *input, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got = pread(input->fd, bytes, size, (off_t)(input->consumed + offset));
    if (got < 0)
        return failed(input);
    return (size_t)got == size || COMPLAIN("%s: it shrank while it was being read", input->name);
}

double input_progress(const struct input *input)
{
    if (input->source != NULL)
        return input_progress(input->source);
    return input->size != UNKNOWN ? MIN((double)input->consumed / (double)input->size, 1) : NAN;
}

/* ---- gzip ---- */

#define ONLY_GZIP (16 + MAX_WBITS)
#define BLOCK_SIZE ((size_t)1 << 20)

/* Inflating takes as long as parsing, so a thread inflates the next block while one is read. The
 * thread neither reads the file nor reports anything, so it can always be joined. */
struct gzip {
    struct decoder decoder;
    Bytef *ready;
    size_t start, end; /* the unread part of `ready` */
    bool in_progress, threaded;
    pthread_t thread;

    /* From start_block() to finish_block(), the thread owns these and the source's buffered
     * bytes. */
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

/* Starts to inflate the next block, unless the data is damaged or has ended. */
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

bool input_decode_gzip(struct input *input)
{
    struct gzip *gzip = allocate(1, sizeof *gzip);
    gzip->decoder = (struct decoder){decode_gzip, free_gzip};
    gzip->ready = must(malloc(BLOCK_SIZE));
    gzip->next = must(malloc(BLOCK_SIZE));
    if (inflateInit2(&gzip->stream, ONLY_GZIP) != Z_OK)
        out_of_memory();
    return push_decoder(input, &gzip->decoder);
}

/* ---- Text encodings ---- */

/* The bytes of one character in any encoding, with any escape sequence before it. */
#define MAX_CHARACTER_SIZE 16

/* Returns NULL, and says why, if the system lacks that encoding. */
static iconv_t open_converter(const char *name)
{
    iconv_t converter = iconv_open("UTF-8", name);
    if ((intptr_t)converter != -1)
        return converter;
    say("cannot convert from %s: %s", name, strerror(errno));
    return NULL;
}

bool convert_to_utf8(const char *encoding, struct buffer *text)
{
    iconv_t converter = open_converter(encoding);
    if (converter == NULL)
        return false;
    size_t left = text->size, room = 4 * left + MAX_CHARACTER_SIZE;
    struct buffer converted = {0};
    char *from = text->bytes, *to = buffer_reserve(&converted, room);
    bool ok = iconv(converter, &from, &left, &to, &room) != (size_t)-1 &&
              iconv(converter, NULL, NULL, &to, &room) != (size_t)-1;
    iconv_close(converter);
    *to = '\0';
    converted.size = (size_t)(to - converted.bytes);
    free(ok ? text->bytes : converted.bytes);
    *text = ok ? converted : *text;
    return ok;
}

struct iconv_decoder {
    struct decoder decoder;
    const char *name;
    iconv_t converter;
};

static bool decode_text(struct decoder *decoder, struct input *source, char *bytes, size_t room,
                        size_t *got)
{
    const struct iconv_decoder *text = (struct iconv_decoder *)decoder;
    char *to = bytes;
    /* An escape sequence yields no output, so this may take several calls. */
    for (size_t used = 1; to == bytes && used > 0;) {
        if (!input_fill(source, MAX_CHARACTER_SIZE))
            return false;
        char *from = input_bytes(source);
        size_t left = input_buffered(source);
        iconv(text->converter, left > 0 ? &from : NULL, &left, &to, &room);
        used = input_buffered(source) - left;
        input_consume(source, used);
    }
    *got = (size_t)(to - bytes);
    return *got > 0 || input_buffered(source) == 0 ||
           COMPLAIN("%s: its %s is %s at byte %" PRIu64, source->name, text->name,
                    errno == EINVAL ? "truncated" : "damaged, or of another encoding,",
                    source->consumed);
}

static void free_text_decoder(struct decoder *decoder)
{
    iconv_close(((struct iconv_decoder *)decoder)->converter);
    free(decoder);
}

/* Returns the encoding that the input's byte-order mark shows, or NULL. */
static const char *bom_encoding(const struct input *input)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *name;
    } marks[] = {
        {BYTE_ORDER_MARK, 3, "UTF-8"},   {"\xff\xfe\0\0", 4, "UTF-32LE"},
        {"\0\0\xfe\xff", 4, "UTF-32BE"}, {"\xff\xfe", 2, "UTF-16LE"},
        {"\xfe\xff", 2, "UTF-16BE"},
    };
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        if (input_has_at(input, 0, marks[i].bytes, marks[i].size))
            return marks[i].name;
    }
    return NULL;
}

bool input_decode_text(struct input *input, const char *encoding)
{
    const char *marked = bom_encoding(input);
    const char *name = marked != NULL ? marked : encoding;
    if (name == NULL || strcasecmp(name, "UTF-8") == 0 || strcasecmp(name, "UTF8") == 0)
        return true;
    iconv_t converter = open_converter(name);
    if (converter == NULL)
        return false;
    struct iconv_decoder *text = allocate(1, sizeof *text);
    *text = (struct iconv_decoder){{decode_text, free_text_decoder}, name, converter};
    return push_decoder(input, &text->decoder);
}

void input_skip_bom(struct input *input)
{
    if (input_starts_with(input, BYTE_ORDER_MARK))
        input_consume(input, strlen(BYTE_ORDER_MARK));
}
