/* The daemon's errors: a code and a message, for the caller and in the end for a client. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdbool.h>

/* Each code, named as on the wire, and whether the same request may succeed later. */
#define ERROR_CODES(X)    \
    X(PROTOCOL, false)    \
    X(INVALID, false)     \
    X(NOT_FOUND, false)   \
    X(STALE, false)       \
    X(LIMIT, false)       \
    X(NO_MEMORY, true)    \
    X(UNSUPPORTED, false) \
    X(DEADLINE, true)     \
    X(CANCELLED, false)   \
    X(DEVICE, true)       \
    X(BUSY, true)         \
    X(DENIED, false)      \
    X(STORAGE, false)

enum error_code {
    ERROR_NONE,
#define X(name, retry) ERROR_##name,
    ERROR_CODES(X)
#undef X
    ERROR_CODE_COUNT,
};

struct error {
    enum error_code code;
    char message[400];
};

__attribute__((format(printf, 3, 4))) void error_set(struct error *error, enum error_code code,
                                                     const char *format, ...);

/* Puts "CONTEXT: " before the message. */
__attribute__((format(printf, 2, 3))) void error_wrap(struct error *error, const char *format, ...);

/* For `return FAIL(error, code, ...)` in a function that returns whether it succeeded. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
/* Likewise, for an error that is set already and wants its context. */
#define FAIL_IN(...) (error_wrap(__VA_ARGS__), false)

static inline bool error_no_memory(struct error *error)
{
    return FAIL(error, ERROR_NO_MEMORY, "the server's host is out of memory");
}

#endif
