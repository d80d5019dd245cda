/* The log: lines for the operator, on standard error. Any thread may log, and none waits for the
 * reader: lines that it has no room for are counted and dropped. Whatever a line holds, it stays
 * one line of UTF-8. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <stdint.h>

/* Numbered as by syslog. */
enum level {
    LEVEL_ERROR = 3,
    LEVEL_WARNING = 4,
    LEVEL_INFO = 6,
};

/* If standard error is the journal, lines then tell it their level. Call it before any thread. */
void log_init(void);

/* Keeps one kind of line from flooding the log. Zeroed is new. */
struct throttle {
    uint64_t since;
    unsigned passed;
    unsigned long held;
};

/* The throttle may be NULL. */
__attribute__((format(printf, 3, 4))) void log_at(enum level level, struct throttle *throttle,
                                                  const char *format, ...);

#define log_line(...) log_at(LEVEL_INFO, NULL, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, NULL, __VA_ARGS__)
#define log_error(...) log_at(LEVEL_ERROR, NULL, __VA_ARGS__)

/* Throttles each call site, for lines that clients can cause at will. */
#define log_throttled(level, ...)              \
    do {                                       \
        static struct throttle throttle;       \
        log_at(level, &throttle, __VA_ARGS__); \
    } while (0)

#endif
