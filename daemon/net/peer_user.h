/* Who has the other end of a socket on this host, as the kernel tells it. Nothing here blocks. */
#ifndef DAEMON_NET_PEER_USER_H
#define DAEMON_NET_PEER_USER_H

#include <stdbool.h>
#include <sys/types.h>

/* A socket through which one thread asks about TCP peers; or a negated errno, for which
 * peer_user() then fails each of them. */
int sock_diag_open(void);
void sock_diag_close(int sock_diag);

/* Returns NULL, or a static phrase that says why the kernel names nobody. */
const char *peer_user(int fd, int sock_diag, uid_t *user);

/* Whether the process that connected had the group, as primary or supplementary. Only a Unix socket
 * records that. */
bool peer_has_group(int fd, gid_t group);

#endif
