/* A Drop request. It goes straight to the clerk, and nothing can call it back. */
#ifndef DAEMON_CORE_CATALOGUE_DROP_H
#define DAEMON_CORE_CATALOGUE_DROP_H

#include "daemon/core/core.h"
#include "daemon/core/task.h"

/* Copies the name, and that of the client. Returns a task that has yet to depart, or NULL. */
struct task *drop_create(struct core *core, struct owner_id owner, const char *name,
                         const char *client, struct error *error);

#endif
