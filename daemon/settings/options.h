/* knnd's command line. */
#ifndef DAEMON_SETTINGS_OPTIONS_H
#define DAEMON_SETTINGS_OPTIONS_H

#include "daemon/settings/settings.h"

enum action {
    ACTION_SERVE,
    ACTION_CHECK_CONFIG,
    ACTION_LIST_DEVICES,
    ACTION_SELF_TEST,
    ACTION_HELP,
    ACTION_VERSION,
};

struct options {
    enum action action;
    struct settings settings; /* the defaults, and what the options set; no file has been read */
};

extern const char options_help[];

/* The options borrow argv. */
bool options_parse(struct options *options, int argc, char **argv, struct error *error);

#endif
