/* Histograms: making the edges of bins, and printing the counts. The counts are kept as tallies:
 * one for all below the first edge, one for each bin, and one for all from the last edge up. */
#ifndef CLIENT_CLI_HISTOGRAM_H
#define CLIENT_CLI_HISTOGRAM_H

#include <stdio.h>

#include "client/cli/values.h"
#include "client/common/dtype.h"

/* The protocol's limits. */
#define MAX_BINS (1 << 18)
#define MAX_PAIR_BINS 2048

/* Returns NULL, or what is wrong with the bins for a column or, in pair counts, for distances. */
const char *binning_check(const struct binning *binning, bool of_distances);

/* Spaces edges evenly, or evenly in their logarithm. Returns NULL, or what is wrong. */
const char *bin_range_divide(const struct bin_range *range, bool logarithmic, struct edges *edges);

/* Spaces edges between two values of a type, with as many of the bins as the type can tell apart.
 * With `holds_high`, the last bin reaches just far enough to hold `high`. */
struct edges edges_across(knnd_dtype type, double low, double high, bool holds_high, uint32_t bins,
                          bool logarithmic);

/* Writes a line of low,high,count for each bin, each after the prefix. */
void histogram_write(FILE *file, const char *prefix, const struct edges *edges,
                     const uint64_t *tallies);

/* Draws bars on standard error, if that is a terminal. The title may be NULL. */
void histogram_draw(const char *title, const struct edges *edges, const uint64_t *tallies);

#endif
