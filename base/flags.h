/* A program's options. */
#ifndef BASE_FLAGS_H
#define BASE_FLAGS_H

#include <getopt.h>

#include "base/error.h"

enum {
    FLAGS_END = -1,
    FLAGS_FAILED = '?',
};

/* As getopt_long(), with a ':' before `letters`. It takes no abbreviation, because any new option
 * could break one. */
int flags_next(int argc, char **argv, const char *letters, const struct option *known,
               struct error *error);

#endif
