#include "base/log.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

/* A throttle passes this many lines in each window. */
#define BURST 10
#define WINDOW (10 * SECOND)
/* A line, with its prefix and suffix, fits one atomic write. */
#define MAX_TEXT (PIPE_BUF - 96)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_journal;
static unsigned long lost;

void log_init(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat status;
    if (journal == NULL || fstat(STDERR_FILENO, &status) != 0)
        return;
    char ours[48];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    is_journal = strcmp(journal, ours) == 0;
}

/* Returns false if a write of up to PIPE_BUF bytes would have to wait. */
static bool put(enum level level, const char *text, const char *remark)
{
    struct pollfd watch = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&watch, 1, 0) == 0)
        return false;
    const char priority[] = {'<', (char)('0' + level), '>', '\0'};
    const char *word = level == LEVEL_ERROR ? "error: " : level == LEVEL_WARNING ? "warning: " : "";
    fprintf(stderr, "%s%s%s%s\n", is_journal ? priority : "", word, text, remark);
    return true;
}

static bool passes(struct throttle *throttle)
{
    uint64_t now = clock_now();
    if (now - throttle->since >= WINDOW)
        *throttle = (struct throttle){.since = now, .held = throttle->held};
    bool is_open = throttle->passed < BURST;
    throttle->passed += is_open;
    throttle->held += !is_open;
    return is_open;
}

static void emit(enum level level, struct throttle *throttle, const char *text)
{
    char remark[64] = "";
    if (lost > 0) {
        snprintf(remark, sizeof remark, "lost %lu lines", lost);
        lost = put(LEVEL_WARNING, remark, " while this log was not being read") ? 0 : lost;
        remark[0] = '\0';
    }
    if (throttle != NULL && throttle->held > 0) {
        snprintf(remark, sizeof remark, " (and %lu more like it)", throttle->held);
        throttle->held = 0;
    }
    lost += !put(level, text, remark);
}

void log_at(enum level level, struct throttle *throttle, const char *format, ...)
{
    char text[MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_make_plain(text);

    pthread_mutex_lock(&lock);
    if (throttle == NULL || passes(throttle))
        emit(level, throttle, text);
    pthread_mutex_unlock(&lock);
}
