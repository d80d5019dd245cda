/* The INI file of settings. */
#ifndef DAEMON_SETTINGS_CONFIG_H
#define DAEMON_SETTINGS_CONFIG_H

#include "daemon/settings/settings.h"

/* Reads the settings' `file`, if they have one, and checks that they agree. A line for what an
 * option has set is only checked. An error names the line. */
bool config_read(struct settings *settings, struct error *error);

#endif
