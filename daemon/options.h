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
    const char *device;
    struct server_options server;
    struct service_options service; /* a device_memory of 0 leaves it to the device */
    bool has_busy_poll;             /* or else that is left to the device too */
};

extern const char options_help[];

/* The options borrow argv. */
bool options_parse(struct options *options, int argc, char **argv, struct error *error);

/* In nanoseconds: as given, or what suits the device and the host. */
uint64_t options_busy_poll(const struct options *options, bool gpu);

#endif
