#include "proto/arena.h"

#include <stdalign.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* Beyond the message's own size: enough for a name for each of 1,024 columns. */
#define ALLOWANCE ((size_t)512 << 10)

struct arena_block {
    struct arena_block *next;
    size_t size;
    alignas(max_align_t) unsigned char bytes[];
};

static void *allocate(void *context, size_t size)
{
    struct arena *arena = context;
    size_t total = sizeof(struct arena_block) + size;
    arena->overspent |= total > arena->budget;
    if (arena->overspent)
        return NULL;
    struct arena_block *block = malloc(total);
    if (block == NULL) {
        arena->out_of_memory = true;
        return NULL;
    }
    block->next = arena->blocks;
    block->size = size;
    arena->blocks = block;
    arena->budget -= total;
    return block->bytes;
}

/* Nothing is refunded, so the budget bounds the time spent as well. */
static void keep(void *context, void *bytes)
{
    (void)context;
    (void)bytes;
}

void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                   const uint8_t *bytes, size_t size)
{
    arena_clear(arena);
    arena->budget = size + ALLOWANCE;
    ProtobufCAllocator allocator = {.alloc = allocate, .free = keep, .allocator_data = arena};
    return protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
}

static bool is_whole(const char *string)
{
    if (string == protobuf_c_empty_string)
        return true;
    const struct arena_block *block = (const void *)(string - offsetof(struct arena_block, bytes));
    return strlen(string) + 1 == block->size;
}

const char *arena_find_nul(const ProtobufCMessage *message)
{
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const void *member = (const char *)message + field->offset;
        const void *quantifier = (const char *)message + field->quantifier_offset;
        bool absent = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
                      *(const uint32_t *)quantifier != field->id;
        if (field->type != PROTOBUF_C_TYPE_STRING || absent)
            continue;
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        char *const *strings = repeated ? *(char **const *)member : member;
        for (size_t n = repeated ? *(const size_t *)quantifier : 1; n-- > 0;) {
            if (!is_whole(strings[n]))
                return field->name;
        }
    }
    return NULL;
}

void arena_clear(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->overspent = arena->out_of_memory = false;
}
