/* A failure is a status with a message for the user. */
#ifndef CLIENT_LIB_FAILURE_H
#define CLIENT_LIB_FAILURE_H

#include "client/include/knnd.h"

#define MESSAGE_SIZE 512

struct failure {
    knnd_status status;
    char text[MESSAGE_SIZE]; /* UTF-8 without control characters, whatever its source */
};

/* The arguments may include the failure's own text. */
__attribute__((format(printf, 3, 4))) void failure_set(struct failure *failure, knnd_status status,
                                                       const char *format, ...);

/* For `return FAIL(...)` in a function that returns whether it succeeded. */
#define FAIL(...) (failure_set(__VA_ARGS__), false)
#define FAIL_NO_MEMORY(failure) FAIL(failure, KNND_NO_MEMORY, "out of memory")

#endif
