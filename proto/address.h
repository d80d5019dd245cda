/* Addresses as people write them: HOST:PORT, [IPV6]:PORT or unix:PATH. */
#ifndef PROTO_ADDRESS_H
#define PROTO_ADDRESS_H

#include <stdbool.h>
#include <sys/un.h>

struct address {
    bool is_unix;
    struct sockaddr_un local; /* if is_unix */
    char host[256];           /* otherwise, both as getaddrinfo() takes them */
    char port[6];
};

/* Returns NULL, or a static phrase that says what is wrong with the text. */
const char *address_parse(struct address *address, const char *text);

#endif
