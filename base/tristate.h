/* An option that is the program's to decide, unless a test forces it. */
#ifndef BASE_TRISTATE_H
#define BASE_TRISTATE_H

#include <stdbool.h>

enum tristate {
    TRISTATE_AUTO,
    TRISTATE_ALWAYS,
    TRISTATE_NEVER,
};

static inline bool tristate_resolve(enum tristate value, bool worthwhile)
{
    return value == TRISTATE_AUTO ? worthwhile : value == TRISTATE_ALWAYS;
}

#endif
