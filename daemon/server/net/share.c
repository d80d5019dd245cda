#include "daemon/server/net/share.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#include "proto/address.h"

uint32_t share_local_id(int socket)
{
    struct endpoint peer;
    if (!endpoint_of_peer(&peer, socket) || !endpoint_is_loopback(&peer))
        return 0;
    if (peer.any.sa_family != AF_UNIX)
        return endpoint_port(&peer);
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    bool is_known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0;
    return is_known ? (uint32_t)credentials.pid : 0;
}

bool share_send_region(const uint8_t name[WIRE_NAME_SIZE], int fd, struct error *error)
{
    struct endpoint client = endpoint_of_share(name);
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    const struct msghdr message = {
        .msg_name = &client.any,
        .msg_namelen = client.size,
        .msg_iov = &(struct iovec){"", 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof fd);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);

    /* An unread datagram counts against its sender's buffer, so each has a socket of its own. */
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool ok = (sender >= 0 && sendmsg(sender, &message, MSG_NOSIGNAL) == 1) ||
              FAIL(error, ERROR_UNSUPPORTED, "cannot send the region: %s", strerror(errno));
    if (sender >= 0)
        close(sender);
    return ok;
}
