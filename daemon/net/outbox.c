#include "daemon/net/outbox.h"

#include <stdlib.h>

#define FRAMES_PER_WRITE 256
/* What a frame takes beyond its bytes, which for a small one is most of its memory. */
#define FRAME_OVERHEAD 160

void outbox_init(struct outbox *outbox)
{
    *outbox = (struct outbox){.end = &outbox->frames};
}

void outbox_add(struct outbox *outbox, struct frame *frame)
{
    *outbox->end = frame;
    outbox->end = &frame->next;
    outbox->memory += frame->size + FRAME_OVERHEAD;
}

static void drop_first(struct outbox *outbox)
{
    struct frame *frame = outbox->frames;
    outbox->frames = frame->next;
    if (outbox->frames == NULL)
        outbox->end = &outbox->frames;
    outbox->memory -= frame->size + FRAME_OVERHEAD;
    free(frame);
}

ssize_t outbox_write(struct outbox *outbox, struct stream *stream, size_t bytes)
{
    struct iovec pieces[FRAMES_PER_WRITE];
    unsigned count = 0;
    size_t total = 0, skipped = outbox->written;
    struct frame *frame = outbox->frames;
    do {
        pieces[count] = (struct iovec){frame->bytes + skipped, frame->size - skipped};
        total += pieces[count++].iov_len;
        skipped = 0;
    } while ((frame = frame->next) != NULL && count < FRAMES_PER_WRITE && total < bytes);

    ssize_t written = stream_write(stream, pieces, count);
    outbox->is_stuck = written < (ssize_t)total;
    outbox->written += written > 0 ? (size_t)written : 0;
    while (outbox->frames != NULL && outbox->written >= outbox->frames->size) {
        outbox->written -= outbox->frames->size;
        drop_first(outbox);
    }
    return written;
}

void outbox_clear(struct outbox *outbox)
{
    while (outbox->frames != NULL)
        drop_first(outbox);
}
