/* The points that a Query asks about: those that it carries, or a run of the index's own rows. */
#ifndef DAEMON_CORE_QUERIES_QUERIES_H
#define DAEMON_CORE_QUERIES_QUERIES_H

#include "daemon/core/catalogue/catalogue.h"
#include "proto/knnd.pb-c.h"

struct queries {
    const struct index *index;
    uint64_t first_row;
    uint32_t count;
    bool are_own, skip_invalid;
    const char *points;  /* unless they are its own: as the index stores those */
    const bool *invalid; /* [query], or NULL if none of `points` is */
};

/* Checks all but the coordinates' values, and sets `given` to those, which it borrows. */
bool queries_init(struct queries *queries, const struct index *index, const Knnd__Query *query,
                  struct input_rows *given, struct error *error);

/* The room that queries_take() needs. */
size_t queries_size(const struct queries *queries);

/* Checks the coordinates as it copies them to `room`, which is borrowed from then on. */
bool queries_take(struct queries *queries, struct input_rows given, void *room,
                  struct error *error);

/* A skipped query gets the coordinates of some point, and its results are to be ignored. */
void queries_copy(const struct queries *queries, size_t first, size_t count, void *points);

/* The id that a query leaves out, or NO_ID. */
static inline uint32_t queries_own_id(const struct queries *queries, size_t nth)
{
    return queries->are_own ? (uint32_t)(queries->first_row + nth) : NO_ID;
}

/* Whether it is an invalid row, of the index or of the request. */
static inline bool queries_is_skipped(const struct queries *queries, size_t nth)
{
    return queries->are_own ? !tree_has_row(queries->index->data.tree, queries->first_row + nth)
                            : queries->invalid != NULL && queries->invalid[nth];
}

/* A query's scope, of the keys up to `reach`. */
static inline struct key_range queries_key_range(const struct queries *queries, size_t nth,
                                                 uint64_t reach, uint32_t first_result,
                                                 uint32_t results)
{
    struct key_range key_range =
        key_range_within(reach, queries_own_id(queries, nth), first_result, results);
    if (queries_is_skipped(queries, nth))
        key_range_make_empty(&key_range);
    return key_range;
}

#endif
