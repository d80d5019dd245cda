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

bool outbox_write(struct outbox *outbox, uv_stream_t *stream, size_t bytes, uv_write_cb on_unstuck)
{
    if (!outbox_can_write(outbox))
        return true;
    uv_buf_t buffers[FRAMES_PER_WRITE];
    unsigned count = 0;
    size_t total = 0;
    const struct frame *frame = outbox->frames;
    do {
        buffers[count++] = (uv_buf_t){.base = (char *)frame->bytes, .len = frame->size};
        total += frame->size;
    } while ((frame = frame->next) != NULL && count < FRAMES_PER_WRITE && total < bytes);

    /* uv_write() costs an epoll_ctl() even if the socket takes everything at once. */
    int status = uv_try_write(stream, buffers, count);
    if (status < 0 && status != UV_EAGAIN)
        return false;
    size_t written = status < 0 ? 0 : (size_t)status;
    uv_buf_t *rest = buffers;
    for (; count > 0 && written >= rest->len; count--) {
        written -= rest++->len;
        drop_first(outbox);
    }
    if (count == 0)
        return true;

    rest->base += written;
    rest->len -= written;
    outbox->stuck = count;
    return uv_write(&outbox->request, stream, rest, count, on_unstuck) == 0;
}

void outbox_unstick(struct outbox *outbox)
{
    for (; outbox->stuck > 0; outbox->stuck--)
        drop_first(outbox);
}

void outbox_clear(struct outbox *outbox)
{
    while (outbox->frames != NULL)
        drop_first(outbox);
}
