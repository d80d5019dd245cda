/* Admits the local users that need no token: the daemon's own, root, and the members of a group.
 *
 * The first two are known at once. For the rest, a thread asks the name service, which may be slow.
 * Checks of one user that wait together share a lookup, and no answer is kept, so a change to the
 * group holds for the next connection. Each function is for the loop that owns the check. */
#ifndef DAEMON_SERVER_NET_USER_CHECK_H
#define DAEMON_SERVER_NET_USER_CHECK_H

#include <stdbool.h>
#include <sys/types.h>
#include <uv.h>

#include "base/error.h"
#include "base/list.h"

#define USERS_GROUP "knnd-users"

/* What the checks of one loop share. */
struct user_checker {
    int sock_diag;        /* asks the kernel about TCP peers; or a negated errno */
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

/* The check must be unchecked, as a zeroed one is. Returns false if the socket's peer is refused;
 * otherwise the check is admitted or pending. */
bool user_check_start(struct user_check *check, struct user_checker *checker, int fd,
                      struct error *error);

/* The next pending check that has its answer, or NULL. It is then for user_check_finish(). */
struct user_check *user_checker_next(struct user_checker *checker);
bool user_check_finish(struct user_check *check, struct error *error);

/* Makes the check unchecked, without waiting for any lookup. */
void user_check_reset(struct user_check *check);

#endif
