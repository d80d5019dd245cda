/* The part of sharing a region that takes sockets. Nothing here blocks. */
#ifndef DAEMON_SERVER_NET_SHARE_H
#define DAEMON_SERVER_NET_SHARE_H

#include "base/error.h"
#include "proto/wire.h"

/* A struct peer's `local_id` for a connected socket, and its `send_region`. */
uint32_t share_local_id(int socket);
bool share_send_region(const uint8_t name[WIRE_NAME_SIZE], int fd, struct error *error);

#endif
