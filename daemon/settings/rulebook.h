/* From settings to the rules that a server runs by: it reads the files that they name. An error
 * names the line or option at fault. */
#ifndef DAEMON_SETTINGS_RULEBOOK_H
#define DAEMON_SETTINGS_RULEBOOK_H

#include "daemon/settings/settings.h"

/* Sets rules to clear, unless it fails. */
bool rulebook_read(const struct settings *settings, struct rules *rules, struct error *error);

/* Whether the addresses resolve, and the rules are fit for them. */
bool rulebook_check_addresses(const struct settings *settings, const struct rules *rules,
                              struct error *error);

#endif
