#include "client/cli/private_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/litter.h"
#include "client/formats/console.h"

#define SCHEME "unix:"
/* Leaves room in a socket's address for the rest of the path. */
#define LONGEST_TMPDIR 64

struct private_daemon {
    char folder[LONGEST_TMPDIR + 16];
    char address[LONGEST_TMPDIR + 32];
    pid_t pid;
    FILE *log;
};

static const char *socket_of(const struct private_daemon *daemon)
{
    return daemon->address + strlen(SCHEME);
}

static bool make_folder(struct private_daemon *daemon)
{
    const char *parent = getenv("TMPDIR");
    if (parent == NULL || *parent == '\0' || strlen(parent) > LONGEST_TMPDIR)
        parent = "/tmp";
    snprintf(daemon->folder, sizeof daemon->folder, "%.*s/knn-XXXXXX", LONGEST_TMPDIR, parent);
    if (mkdtemp(daemon->folder) == NULL)
        return COMPLAIN("cannot make a folder in %s: %s", parent, strerror(errno));
    snprintf(daemon->address, sizeof daemon->address, SCHEME "%s/socket", daemon->folder);
    temporary_register(daemon->folder);
    temporary_register(socket_of(daemon));
    return true;
}

static _Noreturn void become_daemon(char *address, int log, pid_t parent)
{
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    unsetenv("NOTIFY_SOCKET"); /* if a service runs us, this is not the daemon that it awaits */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);

    char *arguments[] = {"knnd", "--in-memory", "--listen", address, NULL};
    char path[PATH_MAX + sizeof "/knnd"] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX) > 0) {
        memcpy(strrchr(path, '/'), "/knnd", sizeof "/knnd");
        execv(path, arguments);
    }
    execvp(arguments[0], arguments);
    dprintf(log, "cannot run it from beside knn or from PATH: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

static bool spawn(struct private_daemon *daemon)
{
    int log[2];
    pid_t parent = getpid();
    if (pipe2(log, O_CLOEXEC) != 0)
        return COMPLAIN("cannot start knnd: %s", strerror(errno));
    daemon->log = must(fdopen(log[0], "r"));
    daemon->pid = fork();
    if (daemon->pid == 0)
        become_daemon(daemon->address, log[1], parent);
    bool ok = daemon->pid > 0 || COMPLAIN("cannot start knnd: %s", strerror(errno));
    close(log[1]);
    return ok;
}

/* Passes on what the daemon says. Returns true when it listens, and false when it has ended. */
static bool relay(struct private_daemon *daemon)
{
    char line[1024];
    while (fgets(line, sizeof line, daemon->log) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        if (strstr(line, "listening on ") == line)
            return true;
        if (strstr(line, "device ") != line && strstr(line, "keeping indexes ") != line)
            say("knnd: %s", line);
    }
    return false;
}

struct private_daemon *private_daemon_start(void)
{
    struct private_daemon *daemon = allocate(1, sizeof *daemon);
    if (!make_folder(daemon)) {
        free(daemon);
        return NULL;
    }
    if (spawn(daemon) && (relay(daemon) || COMPLAIN("the private daemon did not start")))
        return daemon;
    private_daemon_stop(daemon);
    return NULL;
}

const char *private_daemon_address(const struct private_daemon *daemon)
{
    return daemon->address;
}

void private_daemon_stop(struct private_daemon *daemon)
{
    if (daemon == NULL)
        return;
    if (daemon->pid > 0) {
        int status = 0;
        kill(daemon->pid, SIGTERM);
        waitpid(daemon->pid, &status, 0);
        if (status != 0)
            relay(daemon); /* its last words */
    }
    if (daemon->log != NULL)
        fclose(daemon->log);
    unlink(socket_of(daemon));
    rmdir(daemon->folder);
    temporary_unregister(socket_of(daemon));
    temporary_unregister(daemon->folder);
    free(daemon);
}
