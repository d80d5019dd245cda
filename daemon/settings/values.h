/* The numbers and words of settings, in any locale. An error says what was expected. */
#ifndef DAEMON_SETTINGS_VALUES_H
#define DAEMON_SETTINGS_VALUES_H

#include <stdint.h>

#include "daemon/server/access.h"

/* It may end in K, M, G or T. */
bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number,
                  struct error *error);

bool parse_seconds(const char *text, uint64_t *nanoseconds, struct error *error);
bool parse_switch(const char *text, bool *is_on, struct error *error);
bool parse_role(const char *text, enum role *role, struct error *error);

#endif
