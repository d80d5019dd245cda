/* Showing a histogram, from its edges and its tallies as question.h defines them. */
#ifndef CLIENT_CLI_HISTOGRAM_H
#define CLIENT_CLI_HISTOGRAM_H

#include <stdint.h>
#include <stdio.h>

#include "client/cli/values.h"

/* A line of low,high,count for each bin. */
void histogram_write(FILE *file, const struct numbers *edges, const uint64_t *tallies);

/* To standard error: the bars, if that is a terminal, and what fell outside the bins. */
void histogram_show(const struct numbers *edges, const uint64_t *tallies);

#endif
