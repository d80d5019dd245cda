#include "daemon/base/log.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

/* Whether a write of up to PIPE_BUF bytes would return at once. */
static bool has_room(void)
{
    struct pollfd watch = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&watch, 1, 0) != 0;
}

void log_line(const char *format, ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static unsigned long lost;

    char line[PIPE_BUF - 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&lock);
    if (lost > 0 && has_room()) {
        fprintf(stderr, "warning: lost %lu lines while this log was not being read\n", lost);
        lost = 0;
    }
    if (has_room())
        fprintf(stderr, "%s\n", line);
    else
        lost++;
    pthread_mutex_unlock(&lock);
}
