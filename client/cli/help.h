/* The text of --help. */
#ifndef CLIENT_CLI_HELP_H
#define CLIENT_CLI_HELP_H

#include "client/cli/options.h"

/* Prints the help of one command, or for NO_COMMAND that of all. */
void help_print(enum command command);

#endif
