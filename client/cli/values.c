#include "client/cli/values.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/table/recognise.h"
#include "client/reals.h"
#include "proto/address.h"

const char *text_value(const char *text, void *field)
{
    *(const char **)field = text;
    return *text != '\0' ? NULL : "it cannot be empty";
}

/* Adds to those of any earlier such option. */
const char *address_value(const char *text, void *field)
{
    struct addresses *addresses = field;
    for (size_t i = 0; i < addresses->count; i++) {
        if (strcmp(addresses->each[i], text) == 0)
            return "it is given twice";
    }
    if (addresses->count == MAX_SERVERS)
        return "there can be at most 256 servers";
    addresses->each[addresses->count++] = text;
    struct address parsed;
    return address_parse(&parsed, text);
}

/* ---- Numbers ---- */

/* Whoever uses a count has its limit, and names it. */
const char *count_value(const char *text, void *field)
{
    char *end;
    unsigned long long count = strtoull(text, &end, 10);
    *(uint32_t *)field = (uint32_t)MIN(count, UINT32_MAX);
    bool whole = isdigit((unsigned char)*text) && *end == '\0';
    return whole && count > 0 && count <= UINT32_MAX
               ? NULL
               : "expected a whole number from 1 to 4294967295";
}

/* Returns what follows a number that is 0 or more, or NULL if the text starts with none. */
static const char *take_distance(const char *text, double *distance)
{
    char *end;
    *distance = strtod(text, &end);
    return end != text && *distance >= 0 ? end : NULL;
}

const char *distance_value(const char *text, void *field)
{
    const char *rest = take_distance(text, field);
    return rest != NULL && *rest == '\0' ? NULL : "expected a number, 0 or more";
}

const char *seconds_value(const char *text, void *field)
{
    bool valid =
        distance_value(text, field) == NULL && *(double *)field > 0 && *(double *)field < 1e9;
    return valid ? NULL : "expected a number of seconds above 0";
}

const char *patience_value(const char *text, void *field)
{
    return distance_value(text, field) == NULL ? NULL : "expected a number of seconds, 0 or more";
}

const char *rate_value(const char *text, void *field)
{
    return seconds_value(text, field) == NULL ? NULL : "expected a number above 0 and below 1e9";
}

/* ---- Words ---- */

const char *dtype_value(const char *text, void *field)
{
    knnd_type type = strcmp(text, real_name(KNND_F32)) == 0 ? KNND_F32 : KNND_F64;
    *(knnd_type *)field = type;
    return strcmp(text, real_name(type)) == 0 ? NULL : "expected f32 or f64";
}

const char *metric_value(const char *text, void *field)
{
    for (knnd_metric metric = KNND_EUCLIDEAN; metric <= KNND_SPHERE; metric++) {
        *(knnd_metric *)field = metric;
        if (strcmp(text, knnd_metric_name(metric)) == 0)
            return NULL;
    }
    return "expected euclidean, manhattan, chebyshev, cosine or sphere";
}

const char *unit_value(const char *text, void *field)
{
    static const char *const names[] = {
        [KNND_DEGREES] = "deg",   [KNND_ARCMINUTES] = "arcmin", [KNND_ARCSECONDS] = "arcsec",
        [KNND_KILOMETRES] = "km", [KNND_METRES] = "m",
    };
    for (knnd_unit unit = KNND_DEGREES; unit <= KNND_METRES; unit++) {
        *(knnd_unit *)field = unit;
        if (strcmp(text, names[unit]) == 0)
            return NULL;
    }
    return "expected deg, arcmin, arcsec, km or m";
}

const char *format_value(const char *text, void *field)
{
    *(const char **)field = text;
    return recognise_extension(text)
               ? NULL
               : "expected csv, xyz, fvecs, ivecs, bvecs, fbin, ibin, u8bin or i8bin";
}

/* A mark by its name, or as itself. Returns '\0' for anything else. */
static char take_mark(const char *text)
{
    static const struct {
        const char *name;
        char mark;
    } names[] = {{"comma", ','}, {"point", '.'}, {"semicolon", ';'},
                 {"tab", '\t'},  {"\\t", '\t'},  {"space", BLANKS}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(text, names[i].name) == 0)
            return names[i].mark;
    }
    return (char)(strlen(text) == 1 ? *text : '\0');
}

const char *delimiter_value(const char *text, void *field)
{
    char mark = *(char *)field = take_mark(text);
    bool valid = mark == '\t' || mark == BLANKS ||
                 (ispunct((unsigned char)mark) && strchr("\"#.+-", mark) == NULL);
    return valid ? NULL : "expected comma, semicolon, tab, space, or a mark such as |";
}

const char *decimal_value(const char *text, void *field)
{
    char mark = *(char *)field = take_mark(text);
    return mark == '.' || mark == ',' ? NULL : "expected point or comma";
}

/* ---- Lists ---- */

/* Returns 0 if the text starts with none. */
static uint64_t take_line_number(const char **text)
{
    char *end;
    uint64_t line = isdigit((unsigned char)**text) ? strtoull(*text, &end, 10) : 0;
    *text = line > 0 ? end : *text;
    return line;
}

/* Adds to those of any earlier such option. */
const char *lines_value(const char *text, void *field)
{
    for (struct lines *lines = field; lines->count < MAX_SPANS; text++) {
        uint64_t first = take_line_number(&text), last = first;
        if (*text == '-') {
            text++;
            last = take_line_number(&text);
        }
        if (first == 0 || last < first || (*text != ',' && *text != '\0'))
            return "expected lines from 1, as in 1-3,7";
        lines->spans[lines->count].first = first;
        lines->spans[lines->count++].last = last;
        if (*text == '\0')
            return NULL;
    }
    return "there can be 32 lines or ranges at most";
}

static const char *take_distances(const char *text, struct numbers *list, const char *too_many)
{
    for (list->count = 0; list->count <= MAX_BINS; text++) {
        text = take_distance(text, &list->values[list->count++]);
        if (text == NULL || (*text != ',' && *text != '\0'))
            return "expected numbers, 0 or more, with commas between them";
        if (*text == '\0')
            return NULL;
    }
    return too_many;
}

const char *box_value(const char *text, void *field)
{
    struct numbers *periods = field;
    const char *problem = take_distances(text, periods, "there are more periods than axes");
    for (size_t axis = 0; axis < periods->count; axis++) {
        if (periods->values[axis] == 0)
            periods->values[axis] = INFINITY;
    }
    return problem;
}

static bool ascends(const struct numbers *edges)
{
    size_t edge = 1;
    while (edge < edges->count && edges->values[edge - 1] < edges->values[edge])
        edge++;
    return edge == edges->count;
}

const char *edges_value(const char *text, void *field)
{
    const struct numbers *edges = field;
    const char *problem = take_distances(text, field, "there can be at most 2048 bins");
    if (problem != NULL)
        return problem;
    if (edges->count < 2)
        return "a bin needs two edges";
    return ascends(edges) ? NULL : "the edges are out of order; each must be above the last";
}

/* Returns what follows the colon after it, or NULL. */
static const char *take_end(const char *text, double *end, long double *wide)
{
    const char *rest = take_distance(text, end);
    *wide = strtold(text, NULL);
    return rest != NULL && *rest == ':' && isfinite(*end) ? rest + 1 : NULL;
}

const char *range_value(const char *text, void *field)
{
    struct range *range = field;
    uint32_t bins;
    if ((text = take_end(text, &range->low, &range->wide_low)) == NULL ||
        (text = take_end(text, &range->high, &range->wide_high)) == NULL ||
        count_value(text, &bins) != NULL)
        return "expected LOW:HIGH:N: two finite numbers, 0 or more, and how many bins";
    range->bins = bins;
    if (bins > MAX_BINS)
        return "there can be at most 2048 bins";
    return range->low < range->high ? NULL : "LOW must be below HIGH";
}

/* Each edge comes from the ends, and not from a rounded step, so one that is a round number is
 * that number. */
const char *range_divide(const struct range *range, bool logarithmic, struct numbers *edges)
{
    if (logarithmic && range->low == 0)
        return "--log needs a LOW above 0";
    long double low = range->wide_low, high = range->wide_high, bins = range->bins;
    for (size_t i = 1; i < range->bins; i++)
        edges->values[i] = (double)(logarithmic ? low * powl(high / low, i / bins)
                                                : (low * (bins - i) + high * i) / bins);
    edges->values[0] = range->low;
    edges->values[range->bins] = range->high;
    edges->count = range->bins + 1;
    return ascends(edges) ? NULL : "the bins are too narrow to tell their edges apart";
}
