/* The data folder: a file for each index, each changed in one durable step.
 *
 * Every function blocks. Any thread may call them, but only one at a time may install or remove.
 * A failure of the disk is ERROR_STORAGE, with a message that names the file. A name that could
 * lead outside the folder is refused. */
#ifndef DAEMON_STORE_STORE_H
#define DAEMON_STORE_STORE_H

#include <limits.h>

#include "daemon/index/dataset.h"

/* An index's file is its name and this. */
#define STORE_SUFFIX ".knnd"

struct store;

/* A whole, synced file that has no index's name yet. */
struct draft;

/* Makes the folder if need be, locks it against other daemons, checks that it can be written, and
 * removes the drafts that a crash left. */
struct store *store_open(const char *path, struct error *error);

/* Every draft must be gone. NULL is ignored. */
void store_close(struct store *store);

/* The path that store_open() was given. */
const char *store_path(const struct store *store);

/* Visits the name of each index file that is not hidden, without its suffix. Anyone may
 * have put it there, so it need not be a name that the catalogue allows. The oldest file comes
 * first. */
bool store_each(struct store *store, void (*visit)(const char *name, void *context), void *context,
                struct error *error);

/* Returns the index's file, for index_file.h and then to close; or -1. Any client may be told the
 * error, so this one has no path. */
int store_read(struct store *store, const char *name, struct error *error);

/* A note is a few bytes that stay with an index's file, but are no part of its content. It is an
 * extended attribute, which not every file system or copy keeps, so it is only ever a hint and no
 * failure is reported. Reading takes a file from store_read(), and pads the note with zeros. */
void store_write_note(struct store *store, const char *name, const void *note, size_t size);
void store_read_note(int fd, void *note, size_t size);

/* Writes a draft. Setting `cancel` makes it fail soon. A failure leaves nothing behind. */
struct draft *store_draft(struct store *store, const struct dataset *dataset,
                          const atomic_bool *cancel, struct error *error);

/* NULL is ignored. */
void draft_discard(struct draft *draft);

/* Each returns once its change is durable, or else leaves the name as it was. The draft is taken
 * either way. Removing a name without a file succeeds. */
bool store_install(struct store *store, struct draft *draft, const char *name, struct error *error);
bool store_remove(struct store *store, const char *name, struct error *error);

/* Sets the default data folder, under the user's XDG state folder. It is named for the port or the
 * socket of a bound address, however that was spelt. Nothing is created. */
bool store_default_path(char path[PATH_MAX], const char *address, struct error *error);

#endif
