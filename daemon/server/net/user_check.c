#include "daemon/server/net/user_check.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/address.h"

/* After libc's headers, whose definitions these then leave alone. */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#define ONLY_MEMBERS \
    "this server admits only its own user, root and the group " USERS_GROUP " without a token"

/* What the kernel calls every user whom our user namespace does not map. */
#define OVERFLOW_UID 65534

/* ---- The peer's user, as the kernel tells it. Nothing here blocks. ---- */

static void copy_endpoint(const struct endpoint *from, __be32 address[4], __be16 *port)
{
    if (from->any.sa_family == AF_INET) {
        address[0] = from->v4.sin_addr.s_addr;
        *port = from->v4.sin_port;
    } else {
        memcpy(address, &from->v6.sin6_addr, sizeof from->v6.sin6_addr);
        *port = from->v6.sin6_port;
    }
}

/* Looks up one TCP socket by its two ends, whichever family it has. Returns 0 or an errno. */
static int find_socket(int sock_diag, const struct endpoint *source, const struct endpoint *target,
                       struct inet_diag_msg *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
        .body = {.sdiag_family = (__u8)source->any.sa_family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    copy_endpoint(source, request.body.id.idiag_src, &request.body.id.idiag_sport);
    copy_endpoint(target, request.body.id.idiag_dst, &request.body.id.idiag_dport);

    /* The kernel answers within send(). The attributes that follow the answer are cut off. */
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg socket;
            struct nlmsgerr failure;
        };
    } reply = {0};
    if (sock_diag < 0)
        return -sock_diag;
    if (send(sock_diag, &request, sizeof request, 0) < 0 ||
        recv(sock_diag, &reply, sizeof reply, 0) < 0)
        return errno;
    if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return reply.failure.error < 0 ? -reply.failure.error : EPROTO;
    *found = reply.socket;
    return 0;
}

/* A closed socket stays in the kernel's table without an inode, and may show uid 0. Once it has
 * gone, the lookup finds whoever listens on its port, or is connecting from it. */
static bool is_held_and_connected(const struct inet_diag_msg *socket)
{
    unsigned state = socket->idiag_state;
    return socket->idiag_inode != 0 &&
           (state == TCP_ESTABLISHED || state == TCP_FIN_WAIT1 || state == TCP_FIN_WAIT2);
}

static int tcp_peer_user(int fd, const struct endpoint *ours, int sock_diag, uid_t *user)
{
    struct endpoint theirs;
    struct inet_diag_msg found = {0};
    if (!endpoint_of_peer(&theirs, fd))
        return errno;
    int failure = find_socket(sock_diag, &theirs, ours, &found);
    if (failure != 0)
        return failure;
    /* If ours was reset meanwhile, the same two ends may be another user's new connection. */
    if (!is_held_and_connected(&found) || !endpoint_of_peer(&theirs, fd))
        return ENOTCONN;
    *user = found.idiag_uid;
    return 0;
}

/* Returns 0 or an errno. */
static int read_credentials(int fd, struct ucred *credentials)
{
    socklen_t size = sizeof *credentials;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, credentials, &size) == 0 ? 0 : errno;
}

static bool is_every_user_mapped(void)
{
    FILE *map = fopen("/proc/self/uid_map", "re");
    if (map == NULL)
        return errno == ENOENT; /* a kernel without user namespaces */
    char range[64];
    bool is_whole = fgets(range, sizeof range, map) != NULL && strstr(range, " 4294967295") != NULL;
    fclose(map);
    return is_whole;
}

/* Returns NULL, or a static phrase that says why the kernel names nobody. */
static const char *peer_user(int fd, int sock_diag, uid_t *user)
{
    struct endpoint ours;
    struct ucred peer = {.uid = (uid_t)-1};
    int failure = !endpoint_of_socket(&ours, fd)  ? errno
                  : ours.any.sa_family == AF_UNIX ? read_credentials(fd, &peer)
                                                  : tcp_peer_user(fd, &ours, sock_diag, &peer.uid);
    if (failure == ENOENT || failure == ENOTCONN)
        return "the client may have closed it";
    if (failure != 0)
        return uv_strerror(-failure);
    *user = peer.uid;
    return *user != OVERFLOW_UID || is_every_user_mapped()
               ? NULL
               : "its user may be any outside the server's user namespace";
}

/* Whether the process that connected had the group, as primary or supplementary. Only a Unix socket
 * records that. */
static bool peer_has_group(int fd, gid_t group)
{
    struct ucred credentials;
    if (read_credentials(fd, &credentials) == 0 && credentials.gid == group)
        return true;

    socklen_t size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size); /* fails, and tells the size */
    gid_t *groups = size > 0 ? malloc(size) : NULL;
    bool has_it = false;
    if (groups != NULL && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0) {
        for (size_t i = 0; i < size / sizeof *groups; i++)
            has_it |= groups[i] == group;
    }
    free(groups);
    return has_it;
}

/* ---- On the lookup thread ---- */

/* This is static, and its thread detached, so that a hung name service cannot hold up the exit. */
static struct {
    pthread_mutex_t lock;
    struct list waiting;
    bool has_thread; /* one runs while any check waits */
} lookups = {PTHREAD_MUTEX_INITIALIZER, {&lookups.waiting, &lookups.waiting}, false};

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

/* Answers every waiting check that has the first one's user. It drops the lock meanwhile. */
static void answer_first(void)
{
    uid_t user = check_at(lookups.waiting.next)->user;
    struct list sharing = EMPTY_LIST(sharing);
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
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    *checker = (struct user_checker){.sock_diag = fd >= 0 ? fd : -errno, .wake = wake};
    list_init(&checker->answered);
}

void user_checker_clear(struct user_checker *checker)
{
    if (checker->sock_diag >= 0)
        close(checker->sock_diag);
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
