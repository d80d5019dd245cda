/* Addresses: as people write them (HOST:PORT, [IPV6]:PORT or unix:PATH), and as sockets have
 * them. */
#ifndef PROTO_ADDRESS_H
#define PROTO_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "proto/wire.h"

#define UNIX_PREFIX "unix:"

struct address {
    bool is_unix;
    struct sockaddr_un local; /* if is_unix */
    char host[256];           /* otherwise, both as getaddrinfo() takes them */
    char port[6];
};

/* Returns NULL, or a static phrase that says what is wrong with the text. */
const char *address_parse(struct address *address, const char *text);

/* A socket's address, of any family. */
struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t size;
};

/* The two ends of a socket. Each fails with errno. */
static inline bool endpoint_of_socket(struct endpoint *endpoint, int fd)
{
    *endpoint = (struct endpoint){.local = {0}, .size = sizeof endpoint->local};
    return getsockname(fd, &endpoint->any, &endpoint->size) == 0;
}

static inline bool endpoint_of_peer(struct endpoint *endpoint, int fd)
{
    *endpoint = (struct endpoint){.local = {0}, .size = sizeof endpoint->local};
    return getpeername(fd, &endpoint->any, &endpoint->size) == 0;
}

/* Whether what is sent there stays on this host: a Unix socket, ::1, or 127/8 in either family. */
static inline bool endpoint_is_loopback(const struct endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_INET)
        return ntohl(endpoint->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (endpoint->any.sa_family != AF_INET6)
        return endpoint->any.sa_family == AF_UNIX;
    const struct in6_addr *address = &endpoint->v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

/* The port of an endpoint that is not a Unix socket. */
static inline uint16_t endpoint_port(const struct endpoint *endpoint)
{
    return ntohs(endpoint->any.sa_family == AF_INET ? endpoint->v4.sin_port
                                                    : endpoint->v6.sin6_port);
}

/* The abstract name at which the client of a Share awaits its region. */
struct endpoint endpoint_of_share(const uint8_t name[WIRE_NAME_SIZE]);

#endif
