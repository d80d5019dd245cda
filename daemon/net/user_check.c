#include "daemon/net/user_check.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/net/peer_user.h"

#define ONLY_MEMBERS \
    "this server admits only its own user, root and the group " USERS_GROUP " without a token"

/* Static, and its thread detached, so that a name service that hangs cannot hold up the exit. */
static struct {
    pthread_mutex_t lock;
    struct list waiting;
    bool has_thread; /* one runs while any check waits */
} lookups = {PTHREAD_MUTEX_INITIALIZER, {&lookups.waiting, &lookups.waiting}, false};

/* ---- On the thread of the lookups ---- */

static struct membership look_up(uid_t user)
{
    static char text[16 << 10];
    static gid_t groups[NGROUPS_MAX];
    struct membership membership = {0};
    const struct group *group = getgrnam(USERS_GROUP);
    if (group != NULL)
        membership = (struct membership){.group_exists = true, .group = group->gr_gid};

    struct passwd account, *found;
    if (getpwuid_r(user, &account, text, sizeof text, &found) != 0 || found == NULL)
        return membership;
    snprintf(membership.user_name, sizeof membership.user_name, "%s", account.pw_name);
    /* Not by gr_mem, which lacks primary members, and which a directory may leave empty. */
    int count = NGROUPS_MAX;
    if (group != NULL && getgrouplist(account.pw_name, account.pw_gid, groups, &count) >= 0) {
        for (int i = 0; i < count; i++)
            membership.is_member |= groups[i] == membership.group;
    }
    return membership;
}

static struct user_check *check_at(struct list *link)
{
    return CONTAINER_OF(link, struct user_check, link);
}

static void move_check(struct list *link, struct list *to)
{
    list_remove(link);
    list_append(to, link);
}

/* Answers every check of the first one's user. It lets go of the lock meanwhile. */
static void answer_first(void)
{
    uid_t user = check_at(lookups.waiting.next)->user;
    struct list sharing;
    list_init(&sharing);
    LIST_EACH (link, &lookups.waiting) {
        if (check_at(link)->user == user)
            move_check(link, &sharing);
    }
    pthread_mutex_unlock(&lookups.lock);
    struct membership membership = look_up(user);
    pthread_mutex_lock(&lookups.lock);
    LIST_EACH (link, &sharing) {
        struct user_check *check = check_at(link);
        check->membership = membership;
        move_check(link, &check->checker->answered);
        uv_async_send(check->checker->wake);
    }
}

static void *answer_all(void *context)
{
    pthread_setname_np(pthread_self(), "user-lookup");
    pthread_mutex_lock(&lookups.lock);
    while (!list_empty(&lookups.waiting))
        answer_first();
    lookups.has_thread = false;
    pthread_mutex_unlock(&lookups.lock);
    return context;
}

/* ---- On a loop ---- */

void user_checker_init(struct user_checker *checker, uv_async_t *wake)
{
    *checker = (struct user_checker){.sock_diag = sock_diag_open(), .wake = wake};
    list_init(&checker->answered);
}

void user_checker_clear(struct user_checker *checker)
{
    sock_diag_close(checker->sock_diag);
}

static bool request_lookup(struct user_check *check, struct error *error)
{
    pthread_t thread;
    pthread_mutex_lock(&lookups.lock);
    if (!lookups.has_thread && pthread_create(&thread, NULL, answer_all, NULL) == 0) {
        pthread_detach(thread);
        lookups.has_thread = true;
    }
    if (lookups.has_thread) {
        list_append(&lookups.waiting, &check->link);
        check->state = USER_PENDING;
    }
    pthread_mutex_unlock(&lookups.lock);
    return check->state == USER_PENDING || error_no_memory(error);
}

bool user_check_start(struct user_check *check, struct user_checker *checker, int fd,
                      struct error *error)
{
    *check = (struct user_check){.fd = fd, .checker = checker};
    const char *problem = peer_user(fd, checker->sock_diag, &check->user);
    if (problem != NULL)
        return FAIL(error, ERROR_DENIED,
                    ONLY_MEMBERS ", and the kernel does not say whose this connection is (%s): "
                                 "give knnd a private Unix socket, or --admin-token-file",
                    problem);
    if (check->user != 0 && check->user != geteuid())
        return request_lookup(check, error);
    check->state = USER_ADMITTED;
    return true;
}

struct user_check *user_checker_next(struct user_checker *checker)
{
    struct user_check *check = NULL;
    pthread_mutex_lock(&lookups.lock);
    if (!list_empty(&checker->answered)) {
        check = check_at(checker->answered.next);
        list_remove(&check->link);
    }
    pthread_mutex_unlock(&lookups.lock);
    return check;
}

bool user_check_finish(struct user_check *check, struct error *error)
{
    const struct membership *found = &check->membership;
    if (found->is_member || (found->group_exists && peer_has_group(check->fd, found->group))) {
        check->state = USER_ADMITTED;
        return true;
    }
    check->state = USER_UNCHECKED;
    if (found->user_name[0] == '\0')
        return FAIL(error, ERROR_DENIED,
                    ONLY_MEMBERS ", and user %u has no account: make one in that group, or give "
                                 "knnd --admin-token-file or --anonymous",
                    check->user);
    return FAIL(error, ERROR_DENIED,
                ONLY_MEMBERS ": to let the user %s in, run `%ssudo usermod -aG " USERS_GROUP
                             " %s`, or give knnd --admin-token-file or --anonymous",
                found->user_name,
                found->group_exists ? "" : "sudo groupadd --system " USERS_GROUP " && ",
                found->user_name);
}

void user_check_reset(struct user_check *check)
{
    if (check->state == USER_PENDING) {
        pthread_mutex_lock(&lookups.lock);
        list_remove(&check->link);
        pthread_mutex_unlock(&lookups.lock);
    }
    check->state = USER_UNCHECKED;
}
