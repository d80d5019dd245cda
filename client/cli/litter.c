#include "client/cli/litter.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_LITTER 8

static _Atomic(const char *) paths[MAX_LITTER];
static int count;

static void sweep(void)
{
    for (int i = MAX_LITTER - 1; i >= 0; i--) {
        const char *path = paths[i];
        if (path != NULL && unlink(path) != 0)
            rmdir(path);
    }
}

static void on_signal(int number)
{
    sweep();
    raise(number); /* now with its default action */
}

static void watch_for_the_end(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction inherited;
        if (sigaction(fatal[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(fatal[i], &action, NULL);
    }
    atexit(sweep);
}

void litter_add(const char *path)
{
    assert(count < MAX_LITTER);
    if (count == 0)
        watch_for_the_end();
    paths[count++] = path;
}

void litter_forget(const char *path)
{
    for (int i = 0; i < count; i++) {
        if (paths[i] == path)
            paths[i] = NULL;
    }
}
