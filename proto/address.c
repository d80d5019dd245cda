#include "proto/address.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *parse_path(struct address *address, const char *path)
{
    size_t length = strlen(path);
    if (length == 0)
        return "the socket's path is empty";
    if (length >= sizeof address->local.sun_path)
        return "the socket's path is longer than 107 bytes";
    address->is_unix = true;
    address->local.sun_family = AF_UNIX;
    memcpy(address->local.sun_path, path, length + 1);
    return NULL;
}

static const char *parse_port(struct address *address, const char *port)
{
    size_t length = strlen(port);
    if (length == 0 || length >= sizeof address->port || strspn(port, "0123456789") != length ||
        strtoul(port, NULL, 10) > 65535)
        return "the port must be a number from 0 to 65535";
    memcpy(address->port, port, length + 1);
    return NULL;
}

const char *address_parse(struct address *address, const char *text)
{
    *address = (struct address){0};
    if (strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return parse_path(address, text + strlen(UNIX_PREFIX));

    const char *colon = strrchr(text, ':');
    if (colon == NULL)
        return "expected HOST:PORT or unix:PATH";
    size_t length = (size_t)(colon - text);
    if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
        text++;
        length -= 2;
    } else if (memchr(text, ':', length) != NULL) {
        return "an IPv6 address goes in brackets, as in [::1]:7411";
    }
    if (length == 0)
        return "the host is missing";
    if (length >= sizeof address->host)
        return "the host's name is too long";
    memcpy(address->host, text, length);
    return parse_port(address, colon + 1);
}

struct endpoint endpoint_of_share(const uint8_t name[WIRE_NAME_SIZE])
{
    struct endpoint endpoint = {.local.sun_family = AF_UNIX};
    char *end = stpcpy(endpoint.local.sun_path + 1, "knnd-");
    for (size_t i = 0; i < WIRE_NAME_SIZE; i++)
        end += sprintf(end, "%02x", name[i]);
    endpoint.size = (socklen_t)(end - (char *)&endpoint.local);
    return endpoint;
}
