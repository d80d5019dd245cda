/* The constants on which both ends of a connection agree. */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#include <stdint.h>

#define WIRE_VERSION 1
#define WIRE_DEFAULT_ADDRESS "127.0.0.1:7411"

/* The longest request before the greeting is accepted, and the longest token in that. */
#define WIRE_MAX_HELLO 4096
#define WIRE_MAX_TOKEN 1024

/* No reply frame is longer; larger answers come in pieces. */
#define WIRE_MAX_REPLY (16U << 20)

/* The bytes in a Share's name, and in a Region's proof. */
#define WIRE_NAME_SIZE 16
#define WIRE_PROOF_SIZE 16

/* Neighbours.shared has a struct wire_span for each of so many arrays. */
#define WIRE_ARRAYS 5

struct wire_span {
    uint64_t offset, size;
};

#endif
