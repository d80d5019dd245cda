/* The datasets that README.md describes. */
#ifndef TESTS_STORED_EXAMPLES_H
#define TESTS_STORED_EXAMPLES_H

#include "daemon/store/index_file.h"

struct example {
    const char *name;
    enum scalar type;
    uint32_t rows, columns;
    enum metric metric;
    bool periodic, rotated, flat, labelled, skipping, named, with_unit;
    bool uncentred;            /* in its kept file */
    bool matched, multivalued; /* the first has no use for a type or metric */
    enum corpus_content content;
};

/* It ends with one that has no name. */
extern const struct example examples[];

/* Fails the test if it cannot. */
struct dataset example_build(const struct example *example, unsigned threads);

/* That they hold the same rows, in whatever trees. */
void assert_same_rows(const struct dataset *a, const struct dataset *b);

/* Both steps. The dataset is to clear either way. */
bool read_whole(int fd, struct dataset *dataset, unsigned threads, struct error *error);

#endif
