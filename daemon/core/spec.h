/* The rules for text that clients send. What passes is safe in logs, replies and file names. */
#ifndef DAEMON_CORE_SPEC_H
#define DAEMON_CORE_SPEC_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define MAX_NAME 128
/* For what the log calls a client: its address, or its process. */
#define CLIENT_NAME_SIZE 64

/* The secret that leads to a client's temporary indexes. Zeroed, it leads to the public ones. */
struct owner_id {
    uint64_t words[2];
};

#define NO_OWNER ((struct owner_id){0})

/* In constant time. */
static inline bool owner_equals(struct owner_id a, struct owner_id b)
{
    return ((a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1])) == 0;
}

static inline bool owner_is_set(struct owner_id id)
{
    return !owner_equals(id, NO_OWNER);
}

bool names_check_index(const char *name, struct error *error);
bool names_check_columns(char *const *columns, size_t count, struct error *error);

#endif
