/* Making, locking and listing a folder. Errors leave its path to the caller. */
#ifndef DAEMON_STORE_FOLDER_H
#define DAEMON_STORE_FOLDER_H

#include <dirent.h>

#include "base/error.h"

/* Makes whatever the path lacks, durably and for this user alone. Returns a descriptor that holds
 * the folder's lock until it is closed, or -1. */
int folder_claim(const char *path, struct error *error);

struct listing {
    struct dirent **entries;
    size_t count;
};

/* The entries that `wanted` accepts, in no order. */
bool folder_list(int folder, int (*wanted)(const struct dirent *), struct listing *listing,
                 struct error *error);

void listing_clear(struct listing *listing);

#endif
