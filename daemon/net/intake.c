#include "daemon/net/intake.h"

#include <inttypes.h>

/* Up to this, the limit on connections is bound enough. */
#define SMALL_BUFFER ((size_t)32 << 10)

static void count(struct intake *intake, struct loop_context *context)
{
    size_t size = intake->reader.capacity > SMALL_BUFFER ? intake->reader.capacity : 0;
    if (size != intake->counted)
        context->core->load.arriving += size - intake->counted;
    intake->counted = size;
}

uint8_t *intake_space(struct intake *intake, struct loop_context *context,
                      struct frame_reader *spare, size_t *size, struct error *error)
{
    struct frame_reader *reader = &intake->reader;
    uint64_t most = context->policy.limits.max_queue;
    bool is_full = context->core->load.arriving - intake->counted >= most;
    if (reader->buffer == NULL && spare != NULL && !is_full)
        frame_reader_pass(spare, reader);

    size_t need = frame_reader_need(reader);
    if (is_full && need > SMALL_BUFFER && need > reader->capacity) {
        error_set(error, ERROR_BUSY,
                  "the server is busy: frames that are still arriving reached the limit of %" PRIu64
                  " bytes (--max-queue)",
                  most);
        return NULL;
    }
    uint8_t *space = frame_reader_space(reader, size);
    if (space == NULL)
        error_no_memory(error);
    return space;
}

void intake_rest(struct intake *intake, struct loop_context *context, struct frame_reader *spare)
{
    struct frame_reader *reader = &intake->reader;
    if (!frame_reader_pending(reader) && reader->capacity <= KEPT_BYTES)
        frame_reader_pass(reader, spare);
    else if (!frame_reader_pending(reader))
        frame_reader_clear(reader);
    count(intake, context);
}

void intake_clear(struct intake *intake, struct loop_context *context)
{
    frame_reader_clear(&intake->reader);
    count(intake, context);
}
