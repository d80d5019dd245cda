/* The constants on which both ends of a connection agree. */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#define WIRE_VERSION 1
#define WIRE_DEFAULT_ADDRESS "127.0.0.1:7411"

/* The longest request before the greeting is accepted, and the longest token in that. */
#define WIRE_MAX_HELLO 4096
#define WIRE_MAX_TOKEN 1024

/* No reply frame is longer; larger answers come in pieces. */
#define WIRE_MAX_REPLY (16U << 20)

#endif
