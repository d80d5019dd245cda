#include "client/cli/histogram.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/cli/describe.h"
#include "client/formats/console.h"
#include "client/formats/decimal.h"

/* ---- Edges ---- */

const char *binning_check(const struct binning *binning, bool of_distances)
{
    bool is_even = binning->range.bins > 0;
    size_t bins = is_even ? binning->range.bins : binning->edges.count - 1;
    if (!of_distances)
        return bins <= MAX_BINS ? NULL : "there can be at most 262144 bins";
    if (binning->follows_data)
        return "expected LOW:HIGH:N: two finite numbers, and how many bins";
    return bins <= MAX_PAIR_BINS ? NULL : "there can be at most 2048 bins";
}

/* Returns the shortest decimal that rounds to the same value in that type. */
static long double shorten(knnd_dtype type, double value)
{
    char text[DECIMAL_SIZE + 1];
    *decimal_shortest(text, type, real_round(type, value)) = '\0';
    return strtold(text, NULL);
}

static struct edges spaced_edges(const struct bin_range *range, bool logarithmic)
{
    const struct edges edges = {range->bins + 1, allocate(range->bins + 1, sizeof(double))};
    knnd_even_edges(range->low, range->high, range->bins, edges.values);
    /* With the ends in long double, the edges between them round to what a person would write. */
    long double low = shorten(KNND_F64, range->low), high = shorten(KNND_F64, range->high);
    for (uint32_t i = 1; logarithmic && i < range->bins; i++)
        edges.values[i] = (double)(low * powl(high / low, (long double)i / range->bins));
    return edges;
}

const char *bin_range_divide(const struct bin_range *range, bool logarithmic, struct edges *edges)
{
    if (logarithmic && range->low <= 0)
        return "--log needs a LOW above 0";
    *edges = spaced_edges(range, logarithmic);
    return edges_ascend(edges) ? NULL : "the bins are too narrow to tell their edges apart";
}

static double shorten_f32(knnd_dtype type, double value)
{
    return type == KNND_F32 ? (double)shorten(type, value) : value;
}

struct edges edges_across(knnd_dtype type, double low, double high, bool holds_high, uint32_t bins,
                          bool logarithmic)
{
    const struct bin_range range = {shorten_f32(type, low), shorten_f32(type, high), bins};
    struct edges edges = spaced_edges(&range, logarithmic);
    double next = type == KNND_F32 ? nextafterf((float)high, INFINITY) : nextafter(high, INFINITY);
    double end = shorten_f32(type, holds_high ? next : high);

    edges.count = 1;
    for (uint32_t i = 1; i < bins; i++) {
        double edge = shorten_f32(type, edges.values[i]);
        if (edge > edges.values[edges.count - 1] && edge < end)
            edges.values[edges.count++] = edge;
    }
    edges.values[edges.count++] = end;
    return edges;
}

#define DEFAULT_COLUMNS 80
#define NARROWEST_BARS 10
#define DEFAULT_DIGITS 6

/* ---- Printing ---- */

/* Rounds the edge to that many significant digits. */
static double round_digits(double edge, int digits)
{
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, edge);
    return strtod(text, NULL);
}

void histogram_write(FILE *file, const char *prefix, const struct edges *edges,
                     const uint64_t *tallies)
{
    for (size_t high = 1; high < edges->count; high++) {
        double from = edges->values[high - 1], to = edges->values[high];
        fprintf(file, "%s%.*g,%.*g,%" PRIu64 "\n", prefix, round_trip_digits(from), from,
                round_trip_digits(to), to, tallies[high]);
    }
}

static int terminal_columns(void)
{
    struct winsize size;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    return known ? size.ws_col : DEFAULT_COLUMNS;
}

/* Dates and map grids need more digits than usual, to put each edge within a tenth of a bin. */
static int digits_for(const struct edges *edges)
{
    int digits = DEFAULT_DIGITS;
    for (size_t i = 1; i < edges->count; i++) {
        double low = edges->values[i - 1], high = edges->values[i], slack = (high - low) / 10;
        while (fabs(round_digits(low, digits) - low) > slack ||
               fabs(round_digits(high, digits) - high) > slack)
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
        /* Rounded up, so that only an empty bin has no bar. */
        for (int left = (int)ceil((double)tallies[high] / (double)most * room); left > 0; left--)
            fputc('#', stderr);
        fputc('\n', stderr);
    }
}
