#ifndef CLIENT_CLI_HISTOGRAM_H
#define CLIENT_CLI_HISTOGRAM_H

#include <stdint.h>
#include <stdio.h>

#include "client/cli/values.h"
#include "client/common/dtype.h"

/* The options that shape a histogram: --edges, --bins, --where and --column. */

/* As the protocol has them. */
#define MAX_BINS (1 << 18)
#define MAX_PAIR_BINS 2048

struct edges {
    size_t count;
    double *values; /* to free() */
};

/* LOW:HIGH:N. */
struct bin_range {
    double low, high;
    uint32_t bins;
};

/* One --edges, or one --bins. */
struct binning {
    const char *option, *text;
    struct bin_range range; /* of --bins */
    bool follows_data;      /* that gave only N */
    struct edges edges;     /* of --bins, once it is divided */
};

/* One --where: [low, high) of the column that its text starts with. */
struct where_range {
    const char *text;
    size_t name_length;
    double low, high;
};

/* Every such option, in order. Zeroed is none. */
struct bins {
    struct binning *binnings;
    struct where_range *wheres;
    const char **columns; /* each a list */
    size_t binning_count, where_count, column_count;
};

value_parser edges_value, bins_value, where_value, column_value; /* struct bins */

void bins_free(struct bins *bins);

/* These two return NULL, or what is wrong. Pairs are counted by distances. */
const char *binning_check(const struct binning *binning, bool of_distances);

/* Spaces the edges evenly, or evenly in their logarithm. */
const char *bin_range_divide(const struct bin_range *range, bool logarithmic, struct edges *edges);

/* The same, between two values of a type: as many of the bins as that can tell apart. The last may
 * reach just far enough to hold `high`. */
struct edges edges_across(knnd_dtype type, double low, double high, bool holds_high, uint32_t bins,
                          bool logarithmic);

struct edges edges_copy(const struct edges *edges);

/* Showing a histogram, from its edges and its tallies as question.h defines them. */

/* A line of low,high,count for each bin, each after the prefix. */
void histogram_write(FILE *file, const char *prefix, const struct edges *edges,
                     const uint64_t *tallies);

/* Draws bars on standard error, if that is a terminal. The title may be NULL. */
void histogram_draw(const char *title, const struct edges *edges, const uint64_t *tallies);

#endif
