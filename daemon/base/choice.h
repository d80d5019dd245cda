/* An option that is the program's to decide, unless a test forces it. */
#ifndef DAEMON_BASE_CHOICE_H
#define DAEMON_BASE_CHOICE_H

#include <stdbool.h>

enum choice {
    CHOICE_FREE,
    CHOICE_ALWAYS,
    CHOICE_NEVER,
};

static inline bool chosen(enum choice choice, bool worthwhile)
{
    return choice == CHOICE_FREE ? worthwhile : choice == CHOICE_ALWAYS;
}

#endif
