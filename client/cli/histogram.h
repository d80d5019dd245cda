/* Showing a histogram, from its edges and its tallies as question.h defines them. */
#ifndef CLIENT_CLI_HISTOGRAM_H
#define CLIENT_CLI_HISTOGRAM_H

#include <stdint.h>
#include <stdio.h>

#include "client/cli/bins.h"

/* A line of low,high,count for each bin, each after the prefix. */
void histogram_write(FILE *file, const char *prefix, const struct edges *edges,
                     const uint64_t *tallies);

/* Draws bars on standard error, if that is a terminal. The title may be NULL. */
void histogram_draw(const char *title, const struct edges *edges, const uint64_t *tallies);

#endif
