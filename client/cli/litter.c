#include "client/cli/litter.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_TEMPORARIES 8

static _Atomic(const char *) paths[MAX_TEMPORARIES];
static int count;

static void remove_temporaries(void)
{
    for (int i = MAX_TEMPORARIES - 1; i >= 0; i--) {
        const char *path = paths[i];
        if (path != NULL && unlink(path) != 0)
            rmdir(path);
    }
}

static void on_signal(int number)
{
    remove_temporaries();
    raise(number); /* now with its default action */
}

static void install_cleanup(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction inherited;
        if (sigaction(fatal[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(fatal[i], &action, NULL);
    }
    atexit(remove_temporaries);
}

void temporary_register(const char *path)
{
    assert(count < MAX_TEMPORARIES);
    if (count == 0)
        install_cleanup();
    paths[count++] = path;
}

void temporary_unregister(const char *path)
{
    for (int i = 0; i < count; i++) {
        if (paths[i] == path)
            paths[i] = NULL;
    }
}
