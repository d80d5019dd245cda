/* The constants on which both ends of a connection agree. */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#define WIRE_VERSION 1
#define WIRE_DEFAULT_ADDRESS "127.0.0.1:7411"

/* No reply frame is longer; larger answers come in pieces. */
#define WIRE_MAX_REPLY (16U << 20)

#endif
