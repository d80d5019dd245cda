/* Options that are each well formed, but together make no command. Failures are reported. */
#ifndef CLIENT_CLI_CONFLICTS_H
#define CLIENT_CLI_CONFLICTS_H

#include "client/cli/options.h"

/* Judges by their values; which may be given together at all is the parser's to know. */
bool conflicts_check(const struct options *options);

#endif
