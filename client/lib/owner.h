/* A client's temporary indexes.
 *
 * They belong to an owner, which lasts as long as a second connection does. That one is silent, so
 * nothing that befalls a call can end it. The client remembers which names are temporary: if their
 * owner is lost, they must fail, and not lead to public indexes of the same names. */
#ifndef CLIENT_LIB_OWNER_H
#define CLIENT_LIB_OWNER_H

#include "base/list.h"
#include "client/include/knnd.h"

struct owner_id {
    uint8_t bytes[16];
    bool is_set;
};

struct owner {
    struct owner_id id;  /* for new temporary indexes */
    knnd_client *keeper; /* whose connection keeps that alive, or NULL */
    struct list in_process;
    struct list names; /* of temporaries */
};

struct temporary {
    struct list link;
    struct owner_id owner; /* which may be an earlier one, or that of a parent process */
    char name[];
};

void owner_init(struct owner *owner);

/* Lets go of every temporary index. The owner can be used again. */
void owner_clear(struct owner *owner);

/* Makes sure that the client's server has its owner. It blocks, and sets the client's error. */
knnd_status owner_open(knnd_client *client);

/* It is not set unless the name is that of a temporary index. */
struct owner_id owner_of(const struct owner *owner, const char *name);

/* Returns one to free() or to remember, or NULL. */
struct temporary *temporary_new(const char *name);

/* Takes it, in place of any of its name. */
void owner_remember(struct owner *owner, struct temporary *temporary);
void owner_forget(struct owner *owner, const char *name);

#endif
