/* Rows of integers as queries for a match: an item for each column, around its value. */
#ifndef CLIENT_CLI_ITEMS_H
#define CLIENT_CLI_ITEMS_H

#include "client/cli/question.h"

/* Whether the question's options suit that index. Failures are reported. */
bool items_check(const struct question *question, const knnd_index *index);

/* Zeroed is empty. */
struct items {
    struct buffer items, starts;
};

/* Makes them the query's, which then borrows them. */
void items_attach(struct items *items, const struct question *question, const int64_t *values,
                  size_t rows, uint32_t columns, knnd_query *query);

void items_free(struct items *items);

#endif
