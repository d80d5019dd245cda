#include "proto/arena.h"

#include <stdalign.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Poisoning lets ASan catch an overrun of one block. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

/* The budget beyond a message's own size: enough for bins and a range in each of 4,096 columns. */
#define ALLOWANCE ((size_t)1536 << 10)

struct arena_block {
    size_t size;
    alignas(max_align_t) unsigned char bytes[];
};

/* Forgets the last message, and then gives out up to `budget` bytes. */
static bool arena_reset(struct arena *arena, size_t budget)
{
    if (budget > arena->capacity) {
        arena_clear(arena);
        arena->memory = malloc(budget);
        arena->out_of_memory = arena->memory == NULL;
        if (arena->out_of_memory)
            return false;
        arena->capacity = budget;
    }
    arena->budget = budget;
    arena->used = 0;
    arena->overspent = false;
    ASAN_POISON_MEMORY_REGION(arena->memory, budget);
    return true;
}

static void *arena_allocate(void *context, size_t size)
{
    struct arena *arena = context;
    size_t total = roundup(sizeof(struct arena_block) + size, alignof(struct arena_block));
    arena->overspent |= total > arena->budget - arena->used;
    if (arena->overspent)
        return NULL;
    struct arena_block *block = (void *)(arena->memory + arena->used);
    ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block + size);
    block->size = size;
    arena->used += total;
    return block->bytes;
}

/* Nothing is refunded, so the budget bounds the time spent as well. */
static void free_nothing(void *context, void *bytes)
{
    (void)context;
    (void)bytes;
}

void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                   const uint8_t *bytes, size_t size)
{
    if (!arena_reset(arena, size + ALLOWANCE))
        return NULL;
    ProtobufCAllocator allocator = {
        .alloc = arena_allocate, .free = free_nothing, .allocator_data = arena};
    return protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
}

static bool is_whole(const char *string)
{
    if (string == protobuf_c_empty_string)
        return true;
    const struct arena_block *block = (const void *)(string - offsetof(struct arena_block, bytes));
    return strlen(string) + 1 == block->size;
}

const void *arena_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                         size_t *count)
{
    const void *member = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        *count = *(const size_t *)quantifier;
        return *(void *const *)member;
    }
    *count =
        !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || *(const uint32_t *)quantifier == field->id;
    return member;
}

const char *arena_find_nul(const ProtobufCMessage *message)
{
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        size_t count = 0;
        char *const *strings =
            field->type == PROTOBUF_C_TYPE_STRING ? arena_values(message, field, &count) : NULL;
        while (count-- > 0) {
            if (!is_whole(*strings++))
                return field->name;
        }
    }
    return NULL;
}

void arena_clear(struct arena *arena)
{
    free(arena->memory);
    *arena = (struct arena){0};
}

/* ---- Views ----
 *
 * A view reads only what an ordinary encoder writes. At anything else, right or wrong, it gives up
 * and leaves the verdict to protobuf-c. */

/* Enough for an envelope, its body, and a name. */
#define VIEW_BUDGET ((size_t)2 << 10)

struct viewer {
    struct arena *arena;
    const ProtobufCMessageDescriptor *body;
};

struct wire_cursor {
    const uint8_t *at, *end;
};

static size_t size_of(struct wire_cursor cursor)
{
    return (size_t)(cursor.end - cursor.at);
}

/* Accepts a varint only in its shortest form. */
static bool take_varint(struct wire_cursor *input, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 63 && input->at < input->end; shift += 7) {
        uint8_t byte = *input->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return byte != 0 || shift == 0;
    }
    return false;
}

static bool take_bytes(struct wire_cursor *input, uint64_t size, struct wire_cursor *taken)
{
    if (size > size_of(*input))
        return false;
    *taken = (struct wire_cursor){input->at, input->at + size};
    input->at = taken->end;
    return true;
}

static bool view_varint(const ProtobufCFieldDescriptor *field, struct wire_cursor *input,
                        void *member)
{
    uint64_t value;
    if (!take_varint(input, &value))
        return false;
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT64:
        *(uint64_t *)member = value;
        return true;
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_ENUM:
        *(uint32_t *)member = (uint32_t)value;
        return true;
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)member = value != 0;
        return true;
    default:
        return false;
    }
}

static bool view_fixed(const ProtobufCFieldDescriptor *field, struct wire_cursor *input,
                       void *member)
{
    struct wire_cursor value;
    if ((field->type != PROTOBUF_C_TYPE_FIXED64 && field->type != PROTOBUF_C_TYPE_DOUBLE) ||
        !take_bytes(input, sizeof(uint64_t), &value))
        return false;
    memcpy(member, value.at, sizeof(uint64_t));
    return true;
}

static char *copy_string(struct arena *arena, struct wire_cursor value)
{
    char *string = arena_allocate(arena, size_of(value) + 1);
    if (string != NULL)
        *(char *)mempcpy(string, value.at, size_of(value)) = '\0';
    return string;
}

static void *view_message(const struct viewer *viewer, const ProtobufCMessageDescriptor *descriptor,
                          struct wire_cursor input);

static bool view_prefixed(const struct viewer *viewer, const ProtobufCFieldDescriptor *field,
                          struct wire_cursor *input, void *member)
{
    uint64_t size;
    struct wire_cursor value;
    if (!take_varint(input, &size) || !take_bytes(input, size, &value))
        return false;
    switch (field->type) {
    case PROTOBUF_C_TYPE_BYTES:
        *(ProtobufCBinaryData *)member = (ProtobufCBinaryData){size, (uint8_t *)value.at};
        return true;
    case PROTOBUF_C_TYPE_STRING:
        return (*(char **)member = copy_string(viewer->arena, value)) != NULL;
    case PROTOBUF_C_TYPE_MESSAGE:
        return field->descriptor == viewer->body &&
               (*(void **)member = view_message(viewer, viewer->body, value)) != NULL;
    default:
        return false;
    }
}

static bool view_field(const struct viewer *viewer, ProtobufCMessage *message,
                       struct wire_cursor *input)
{
    uint64_t tag;
    if (!take_varint(input, &tag) || tag > UINT32_MAX)
        return false;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(message->descriptor, (unsigned)(tag >> 3));
    if (field == NULL || field->label == PROTOBUF_C_LABEL_REPEATED)
        return false;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        uint32_t *chosen = (void *)((char *)message + field->quantifier_offset);
        if (*chosen != 0)
            return false;
        *chosen = field->id;
    }

    void *member = (char *)message + field->offset;
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return view_varint(field, input, member);
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        return view_fixed(field, input, member);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return view_prefixed(viewer, field, input, member);
    default:
        return false;
    }
}

static void *view_message(const struct viewer *viewer, const ProtobufCMessageDescriptor *descriptor,
                          struct wire_cursor input)
{
    ProtobufCMessage *message = arena_allocate(viewer->arena, descriptor->sizeof_message);
    if (message == NULL)
        return NULL;
    protobuf_c_message_init(descriptor, message);
    while (input.at < input.end) {
        if (!view_field(viewer, message, &input))
            return NULL;
    }
    return message;
}

void *view_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                  const ProtobufCMessageDescriptor *body, const uint8_t *bytes, size_t size)
{
    if (!arena_reset(arena, VIEW_BUDGET))
        return NULL;
    void *message = view_message(&(struct viewer){arena, body}, descriptor,
                                 (struct wire_cursor){bytes, bytes + size});
    return message != NULL ? message : arena_unpack(arena, descriptor, bytes, size);
}
