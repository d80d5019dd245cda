/* A Neighbours reply: checking it, and moving it to a search's output. Its arrays lie where they
 * were read, so they may start at any byte. */
#ifndef CLIENT_LIB_PIECE_H
#define CLIENT_LIB_PIECE_H

#include "client/lib/query.h"
#include "proto/view.h"

struct piece {
    const Knnd__Neighbours *message;
    knnd_dtype dtype;
    size_t rows;
    const loose_u32 *counts;
    bool is_uncached; /* the output that it goes to */
};

/* Returns whether it has the arrays that the query asked for, of sizes that agree. The copying
 * below checks nothing. */
bool piece_open(struct piece *piece, const Knnd__Neighbours *message, const knnd_query *query);

/* Two of those checks, which suit a Matches too. No count may be above `most`. */
bool counts_add_up(ProtobufCBinaryData counts, uint32_t most, size_t *total);
bool ids_agree(ProtobufCBinaryData ids, ProtobufCBinaryData labels, const knnd_query *query,
               size_t total);

/* Some of a piece's neighbours, and where in an array they go. */
struct stretch {
    size_t to, from, count;
};

/* Its labels, if it has those. */
void piece_copy_ids(const struct piece *piece, int64_t *ids, struct stretch at);

/* Fills whichever array is not NULL. Values are converted to `dtype`. */
void piece_copy_reals(const struct piece *piece, knnd_dtype dtype, void *distances, void *keys,
                      struct stretch at);

/* ---- arrays.c ---- */

/* Into an output of arrays, or of k-th distances, from that row of it. */
void arrays_store(const knnd_query *query, size_t first_row, const struct piece *piece);

/* ---- lists.c ---- */

/* A place in the list that the last piece left unfinished. A request that is made again starts that
 * list afresh. */
struct bookmark {
    size_t delivered; /* to the receiver */
    size_t seen;      /* in the current request's pieces; never more */
};

/* To an output's receiver, except for what it already has. Fails the call if that says stop.
 * Returns false if a list has become shorter. */
bool lists_deliver(knnd_call *call, const struct output *output, const struct piece *piece,
                   struct bookmark *bookmark);

#endif
