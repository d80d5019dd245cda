#include "proto/arena.h"

#include <stdalign.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* So that an overrun of one block is still caught. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

/* Beyond the message's own size: enough for a name for each of 1,024 columns. */
#define ALLOWANCE ((size_t)512 << 10)

struct block {
    size_t size;
    alignas(max_align_t) unsigned char bytes[];
};

bool arena_reset(struct arena *arena, size_t budget)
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

void *arena_allocate(struct arena *arena, size_t size)
{
    size_t total = roundup(sizeof(struct block) + size, alignof(struct block));
    arena->overspent |= total > arena->budget - arena->used;
    if (arena->overspent)
        return NULL;
    struct block *block = (void *)(arena->memory + arena->used);
    ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block + size);
    block->size = size;
    arena->used += total;
    return block->bytes;
}

static void *allocate(void *arena, size_t size)
{
    return arena_allocate(arena, size);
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
    if (!arena_reset(arena, size + ALLOWANCE))
        return NULL;
    ProtobufCAllocator allocator = {.alloc = allocate, .free = keep, .allocator_data = arena};
    return protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
}

static bool is_whole(const char *string)
{
    if (string == protobuf_c_empty_string)
        return true;
    const struct block *block = (const void *)(string - offsetof(struct block, bytes));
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
