/* knnd's command line. */
#ifndef DAEMON_OPTIONS_H
#define DAEMON_OPTIONS_H

#include "daemon/net/server.h"

enum action {
    ACTION_SERVE,
    ACTION_LIST_DEVICES,
    ACTION_SELF_TEST,
    ACTION_HELP,
    ACTION_VERSION,
};

struct options {
    enum action action;
    const char *addresses[MAX_LISTENERS];
    size_t address_count;
    const char *device;
    struct service_options service; /* a device_memory of 0 leaves it to the device */
};

extern const char options_help[];

/* The options borrow argv. */
bool options_parse(struct options *options, int argc, char **argv, struct error *error);

#endif
