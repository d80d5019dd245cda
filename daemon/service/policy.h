/* The settings that may change while the daemon runs. Each loop has a copy of its own.
 * docs/configuration.md explains them. */
#ifndef DAEMON_SERVICE_POLICY_H
#define DAEMON_SERVICE_POLICY_H

#include <stdint.h>

#include "daemon/service/keyring.h"

struct limits {
    uint64_t device_memory; /* 0 leaves it to the device */
    uint64_t host_memory;
    uint64_t max_indexes;
    uint64_t max_uploads, max_client_uploads;
    uint64_t max_connections;
    uint64_t max_frame;
    uint64_t max_queue, max_client_queue;
    uint64_t max_work, max_client_work;

    /* In nanoseconds, and 0 is never. */
    uint64_t hello_timeout, stall_timeout, idle_timeout, drain_timeout;
    uint64_t slow_request;
};

struct policy {
    struct limits limits;
    struct keyring keyring;
    bool demands_certificates; /* of clients over TCP */
    bool checks_users; /* a client without a certificate must be a local user who is trusted */
};

#endif
