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
    if (total > arena->budget)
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

bool arena_string_is_whole(const char *field)
{
    if (field == protobuf_c_empty_string)
        return true;
    const struct arena_block *block = (const void *)(field - offsetof(struct arena_block, bytes));
    return strlen(field) + 1 == block->size;
}

void arena_clear(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->out_of_memory = false;
}
