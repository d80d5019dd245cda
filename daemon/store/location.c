#include "daemon/store/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define UNIX_PREFIX "unix:"

/* A socket's whole path could be too long for a name, so a hash stands for it. */
static void name_socket(char name[NAME_MAX], const char *path)
{
    char real[PATH_MAX];
    if (realpath(path, real) != NULL) /* an abstract socket has no file */
        path = real;
    snprintf(name, NAME_MAX, "%.128s-%016" PRIx64, basename(path),
             (uint64_t)XXH3_64bits(path, strlen(path)));
}

/* By the XDG rule, a relative path counts as none. */
static const char *absolute_path_in(const char *variable)
{
    const char *path = getenv(variable);
    return path != NULL && path[0] == '/' ? path : NULL;
}

bool store_default_path(char path[PATH_MAX], const char *address, struct error *error)
{
    /* The host is no part of the name, so that indexes stay when a port is opened to others. */
    char name[NAME_MAX];
    if (strncmp(address, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        name_socket(name, address + strlen(UNIX_PREFIX));
    else
        snprintf(name, sizeof name, "%s", strrchr(address, ':') + 1);

    const char *state = absolute_path_in("XDG_STATE_HOME"), *home = absolute_path_in("HOME");
    if (state == NULL && home == NULL)
        return FAIL(error, ERROR_STORAGE, "neither XDG_STATE_HOME nor HOME is an absolute path");
    int length = state != NULL ? snprintf(path, PATH_MAX, "%s/knnd/%s", state, name)
                               : snprintf(path, PATH_MAX, "%s/.local/state/knnd/%s", home, name);
    return length < PATH_MAX || FAIL(error, ERROR_STORAGE, "the state folder's path is too long");
}
