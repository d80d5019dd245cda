#include "daemon/net/peer_user.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "proto/address.h"

/* After libc's headers, whose definitions these then leave alone. */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

/* What the kernel calls every user whom our user namespace does not map. */
#define OVERFLOW_UID 65534

int sock_diag_open(void)
{
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return fd >= 0 ? fd : -errno;
}

void sock_diag_close(int sock_diag)
{
    if (sock_diag >= 0)
        close(sock_diag);
}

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

static bool read_credentials(int fd, struct ucred *credentials)
{
    socklen_t size = sizeof *credentials;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, credentials, &size) == 0;
}

static int unix_peer_user(int fd, uid_t *user)
{
    struct ucred credentials;
    if (!read_credentials(fd, &credentials))
        return errno;
    *user = credentials.uid;
    return 0;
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

const char *peer_user(int fd, int sock_diag, uid_t *user)
{
    struct endpoint ours;
    int failure = !endpoint_of_socket(&ours, fd)  ? errno
                  : ours.any.sa_family == AF_UNIX ? unix_peer_user(fd, user)
                                                  : tcp_peer_user(fd, &ours, sock_diag, user);
    if (failure == ENOENT || failure == ENOTCONN)
        return "the client may have closed it";
    if (failure != 0)
        return uv_strerror(-failure);
    return *user != OVERFLOW_UID || is_every_user_mapped()
               ? NULL
               : "its user may be any outside the server's user namespace";
}

bool peer_has_group(int fd, gid_t group)
{
    struct ucred credentials;
    if (read_credentials(fd, &credentials) && credentials.gid == group)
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
