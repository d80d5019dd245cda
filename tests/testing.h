/* CMocka, after the headers that it expects. */
#ifndef TESTS_TESTING_H
#define TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Unlike CMocka's assertions, visibly never returns on failure, which the analyser needs. */
#define require(condition)              \
    do {                                \
        if (!(condition)) {             \
            fail_msg("%s", #condition); \
            abort();                    \
        }                               \
    } while (0)

#define assert_contains(text, part)                      \
    do {                                                 \
        if (strstr(text, part) == NULL)                  \
            fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)

#endif
