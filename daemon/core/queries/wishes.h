/* The queries that a Match carries: each a list of items, or a line that is cut into them. */
#ifndef DAEMON_CORE_QUERIES_WISHES_H
#define DAEMON_CORE_QUERIES_WISHES_H

#include "daemon/core/catalogue/catalogue.h"
#include "proto/knnd.pb-c.h"

struct wishes {
    const struct corpus *corpus;
    uint32_t count;
    uint64_t *item_starts; /* [query], and then the end */
    struct ragged given;   /* each query's items, or its line in normal form */
    int64_t *values;       /* room for those of any one line's terms */
    size_t longest;        /* of those, in bytes */
    uint64_t most_reading; /* the bytes that a device reads to score a block for any one */
};

/* Copies the queries to `given`, which is the caller's to clear, even after a failure. */
bool wishes_init(struct wishes *wishes, const struct index *index, const Knnd__Match *match,
                 struct error *error);

/* The room that wishes_weigh() needs. */
size_t wishes_size(const struct wishes *wishes);

/* Checks the queries' items, and what each costs. `room` is borrowed from then on. */
bool wishes_weigh(struct wishes *wishes, const Knnd__Match *match, void *room, struct error *error);

/* Writes one query's items, and returns the highest score that they can give. */
uint32_t wishes_write(const struct wishes *wishes, size_t query, struct match_item *items);

#endif
