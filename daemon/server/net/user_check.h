/* Admits the local users that need no token: the daemon's own, root, and the members of a group.
 *
 * The first two are known at once. For the rest, a thread asks the name service, which may be slow.
 * Checks of one user that wait together share a lookup, and no answer is kept, so a change to the
 * group holds for the next connection. Each function is for the loop that owns the check. */
#ifndef DAEMON_SERVER_NET_USER_CHECK_H
#define DAEMON_SERVER_NET_USER_CHECK_H

#include <uv.h>

#include "base/error.h"
#include "base/list.h"
#include <stdbool.h>
#include <sys/types.h>

#define USERS_GROUP "knnd-users"

/* What the checks of one loop share. */
struct user_checker {
    int sock_diag;
    uv_async_t *wake;     /* sent when a check is answered */
    struct list answered; /* under the lookups' lock */
};

/* What the name service says of a user, and of the group. */
struct membership {
    bool group_exists, is_member;
    gid_t group;
    char user_name[64]; /* empty if the user has no account */
};

struct user_check {
    enum {
        USER_UNCHECKED,
        USER_PENDING,
        USER_ADMITTED,
    } state;
    int fd;
    uid_t user;
    struct user_checker *checker;
    struct list link; /* while pending, under the lookups' lock */
    struct membership membership;
};

/* `wake` is borrowed, and must stay open while any check is pending. */
void user_checker_init(struct user_checker *checker, uv_async_t *wake);
void user_checker_clear(struct user_checker *checker);

/* Of an unchecked one, which zeroed is. Returns false if the socket's peer is refused; otherwise
 * the check is admitted or pending. */
bool user_check_start(struct user_check *check, struct user_checker *checker, int fd,
                      struct error *error);

/* The next pending check that has its answer, or NULL. It is then for user_check_finish(). */
struct user_check *user_checker_next(struct user_checker *checker);
bool user_check_finish(struct user_check *check, struct error *error);

/* Makes it unchecked, without waiting for any lookup. */
void user_check_reset(struct user_check *check);

/* Who has the other end of a socket on this host, as the kernel tells it. Nothing here blocks. */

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
