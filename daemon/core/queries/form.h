/* The form that a Query wants its answers in, and pieces of answers in that form. */
#ifndef DAEMON_CORE_QUERIES_FORM_H
#define DAEMON_CORE_QUERIES_FORM_H

#include "daemon/core/catalogue/catalogue.h"
#include "daemon/index/inverted/corpus.h"
#include "daemon/index/space.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"

/* The most bytes of arrays in one piece. */
#define PIECE_BYTES ((size_t)4 << 20)
/* More than a piece's size beyond its arrays, which is at most 71. */
#define PIECE_ENVELOPE 96

struct form {
    const struct index *index;
    struct key_converter converter;
    Knnd__Detail detail;
    bool with_keys, with_labels;
};

bool form_init(struct form *form, const struct index *index, const Knnd__Query *query,
               struct error *error);

/* The bytes of arrays in a piece of that many queries, with that many neighbours in all. */
size_t form_size(const struct form *form, size_t queries, size_t neighbours);

/* The answers to a run of queries, without padding. With DETAIL_KTH, there is a key for each row.
 * Whatever the form has no use for may be missing. */
struct piece {
    uint64_t first_row;
    size_t rows, results;
    uint32_t *counts, *ids;
    void *keys;
    bool continued;
};

/* A worker's room for what a batch does not hold. */
struct scratch {
    uint32_t counts[PIECE_BYTES / sizeof(uint32_t)];
    int64_t labels[PIECE_BYTES / sizeof(int64_t)];

    /* For a match, each of whose answers has an id and a score in the piece. */
    struct rerank_candidate candidates[MAX_K];
    uint32_t distances[PIECE_BYTES / (2 * sizeof(uint32_t))];
    bool exact[PIECE_BYTES / (2 * sizeof(uint32_t))];
};

ProtobufCBinaryData form_labels(const struct index *index, const uint32_t *ids, size_t count,
                                struct scratch *scratch);

/* Into a frame that has room. An empty piece needs no scratch. */
void form_pack(const struct form *form, struct frame *frame, uint64_t id, bool more,
               const struct piece *piece, struct scratch *scratch);

#endif
