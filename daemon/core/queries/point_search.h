/* What the searches whose queries are points have in common: where the points come from, the unit
 * of their distances, and the format of the neighbours that they reply with. */
#ifndef DAEMON_CORE_QUERIES_POINT_SEARCH_H
#define DAEMON_CORE_QUERIES_POINT_SEARCH_H

#include "daemon/core/queries/search.h"

/* The first member of each such handler's struct. */
struct point_search {
    struct search search;

    /* The queries are the index's own rows; or `given`, if that has values, for a device to check
     * and convert; or else `points`, in the form that the index stores. */
    bool is_self_join, skip_invalid;
    struct input_rows given;
    const char *points;
    const bool *invalid; /* [query], or NULL if none of `points` is */

    /* A handler sets this before point_search_start(), if no step relies on an earlier one's
     * reading of the same rows. Those can then stay in a region, where the client may change them.
     */
    bool reads_rows_once;
    bool converts;                /* its devices make conversions, and it is large enough to gain */
    struct conversion conversion; /* of the step, if so */

    struct key_converter converter;
    enum detail detail;
    bool with_keys, with_labels;
};

static inline struct point_search *point_search_of(struct search *search)
{
    return CONTAINER_OF(search, struct point_search, search);
}

/* ---- A handler calls each of these from its function of that name ---- */

/* Checks the number and the type of the points. */
bool point_search_check(const struct index *index, const struct point_spec *spec, size_t *room,
                        struct error *error);

/* A whole `check`, for a query without a k: it also refuses the options that need one. */
bool point_search_check_without_k(const struct index *index, const void *spec, size_t *room,
                                  struct error *error);

/* Checks the format, and copies and checks the coordinates. Counts one unit of work a query. */
bool point_search_start(struct search *search, const struct point_spec *spec, struct error *error);

/* Writes the slice's coordinates and, if the op has them, its key ranges: each up to `max_key`,
 * with the group's k results. A skipped query gets an empty range and the coordinates of some
 * point, and its results are to be ignored. */
void point_search_fill(struct search *search, struct batch *batch, uint64_t max_key);

/* Fails if the device has met an invalid row. */
bool point_search_verify(struct search *search, struct error *error);

/* ---- The queries ---- */

/* Whether the value can be a distance. If not, the error calls it `what`. */
bool check_distance(const struct point_search *self, double value, const char *what,
                    struct error *error);

/* Sets the work item's `max_key` to about that distance. A range op does not read it, but the
 * batcher learns a batch size for each. */
void point_search_set_workload(struct point_search *self, double distance);

/* The id that a query leaves out, or NO_ID. */
static inline uint32_t query_excluded_id(const struct point_search *self, size_t nth)
{
    return self->is_self_join ? (uint32_t)(self->search.first_row + nth) : NO_ID;
}

/* Whether a query is an invalid row, of the index or of the request. */
static inline bool query_is_skipped(const struct point_search *self, size_t nth)
{
    const struct search *search = &self->search;
    return self->is_self_join
               ? !tree_has_row(search->item.index->data.tree, search->first_row + nth)
               : self->invalid != NULL && self->invalid[nth];
}

/* ---- Replies of neighbours ---- */

/* The answers to a run of queries, without padding. With DETAIL_KTH, there is a key for each row.
 * Whatever the format has no use for may be missing. */
struct neighbour_lists {
    size_t rows, results;
    uint32_t *counts, *ids;
    void *keys;
    bool continued;
};

struct neighbour_scratch {
    uint32_t counts[PIECE_BYTES / sizeof(uint32_t)];
    int64_t labels[PIECE_BYTES / sizeof(int64_t)];
};

_Static_assert(sizeof(struct neighbour_scratch) <= SCRATCH_BYTES, "a worker's scratch holds it");

/* The bytes of arrays in a piece of that many queries, with that many neighbours in all. */
size_t neighbours_size(const struct point_search *self, size_t queries, size_t neighbours);

/* The slice's ids and keys in the batch, as lists that lack their rows. */
struct neighbour_lists neighbours_in(const struct point_search *self, const struct batch *batch);

/* Replies with lists that start at the next query, and moves `answered` on. */
void neighbours_reply(struct point_search *self, struct neighbour_lists lists,
                      struct neighbour_scratch *scratch);

/* The most bytes of arrays in the next piece of the k nearest. */
size_t neighbours_piece_limit(const struct point_search *self);

/* Before point_search_fill(): has the device write the step's k nearest straight into the request's
 * room, if it can. The step must then end with neighbours_reply_converted(). */
void neighbours_convert(struct point_search *self);

static inline bool neighbours_are_converted(const struct point_search *self)
{
    return self->conversion.reply != NULL;
}

void neighbours_reply_converted(struct point_search *self);

/* An `answer_empty`. */
void neighbours_reply_empty(struct search *search);

#endif
