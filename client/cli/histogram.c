#include "client/cli/histogram.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/formats/console.h"

#define DEFAULT_COLUMNS 80
#define NARROWEST_BARS 10
#define DEFAULT_DIGITS 6

/* What a reader of that many digits gets. */
static double shown(double edge, int digits)
{
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, edge);
    return strtod(text, NULL);
}

/* With no more digits than it needs to read back, so that 0.1 stays 0.1. */
static void write_edge(FILE *file, double edge)
{
    int digits = DBL_DIG;
    while (shown(edge, digits) != edge)
        digits++;
    fprintf(file, "%.*g,", digits, edge);
}

void histogram_write(FILE *file, const char *prefix, const struct edges *edges,
                     const uint64_t *tallies)
{
    for (size_t high = 1; high < edges->count; high++) {
        fputs(prefix, file);
        write_edge(file, edges->values[high - 1]);
        write_edge(file, edges->values[high]);
        fprintf(file, "%" PRIu64 "\n", tallies[high]);
    }
}

static int terminal_columns(void)
{
    struct winsize size;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    return known ? size.ws_col : DEFAULT_COLUMNS;
}

/* Dates and map grids need more than usual, to put each edge within a tenth of a bin. */
static int digits_for(const struct edges *edges)
{
    int digits = DEFAULT_DIGITS;
    for (size_t i = 1; i < edges->count; i++) {
        double low = edges->values[i - 1], high = edges->values[i], slack = (high - low) / 10;
        while (fabs(shown(low, digits) - low) > slack || fabs(shown(high, digits) - high) > slack)
            digits++;
    }
    return digits;
}

void histogram_draw(const char *title, const struct edges *edges, const uint64_t *tallies)
{
    if (!isatty(STDERR_FILENO))
        return;
    progress_clear();
    if (title != NULL)
        fprintf(stderr, "\n%s\n", title);
    uint64_t most = 1;
    int digits = digits_for(edges), edge_width = 0;
    for (size_t edge = 0; edge < edges->count; edge++) {
        edge_width = MAX(edge_width, snprintf(NULL, 0, "%.*g", digits, edges->values[edge]));
        most = MAX(most, edge > 0 ? tallies[edge] : 0);
    }
    int count_width = snprintf(NULL, 0, "%" PRIu64, most), columns = terminal_columns();

    for (size_t high = 1; high < edges->count; high++) {
        int used = fprintf(stderr, "%*.*g to %-*.*g  %*" PRIu64 " |", edge_width, digits,
                           edges->values[high - 1], edge_width, digits, edges->values[high],
                           count_width, tallies[high]);
        int room = MAX(columns - used - 1, NARROWEST_BARS);
        /* Upwards, so that only an empty bin has no bar. */
        for (int left = (int)ceil((double)tallies[high] / (double)most * room); left > 0; left--)
            fputc('#', stderr);
        fputc('\n', stderr);
    }
}
