#include "client/cli/values.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/formats/table.h"
#include "client/include/knnd.h"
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
    for (knnd_dtype dtype = KNND_F32; dtype <= KNND_TEXT; dtype++) {
        *(knnd_dtype *)field = dtype;
        if (strcmp(text, knnd_dtype_name(dtype)) == 0)
            return NULL;
    }
    return "expected f32, f64, i64, tokens or text";
}

const char *metric_value(const char *text, void *field)
{
    for (knnd_metric metric = KNND_EUCLIDEAN; metric <= KNND_MATCH; metric++) {
        *(knnd_metric *)field = metric;
        if (strcmp(text, knnd_metric_name(metric)) == 0)
            return NULL;
    }
    return "expected euclidean, manhattan, chebyshev, cosine, sphere or match";
}

const char *unit_name(knnd_unit unit)
{
    static const char *const names[] = {
        [KNND_DEFAULT_UNIT] = "deg",  [KNND_DEGREES] = "deg",   [KNND_ARCMINUTES] = "arcmin",
        [KNND_ARCSECONDS] = "arcsec", [KNND_KILOMETRES] = "km", [KNND_METRES] = "m",
    };
    return names[unit];
}

const char *unit_value(const char *text, void *field)
{
    for (knnd_unit unit = KNND_DEGREES; unit <= KNND_METRES; unit++) {
        *(knnd_unit *)field = unit;
        if (strcmp(text, unit_name(unit)) == 0)
            return NULL;
    }
    return "expected deg, arcmin, arcsec, km or m";
}

const char *format_value(const char *text, void *field)
{
    *(const char **)field = text;
    return format_is_extension(text)
               ? NULL
               : "expected csv, xyz, fvecs, ivecs, bvecs, fbin, ibin, u8bin or i8bin";
}

const char *encoding_value(const char *text, void *field)
{
    iconv_t converter = iconv_open("UTF-8", text);
    if ((intptr_t)converter == -1)
        return "expected a name that iconv -l lists, such as cp1252";
    iconv_close(converter);
    return text_value(text, field); /* iconv takes an empty name for the locale's encoding */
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
    for (struct line_ranges *lines = field; lines->count < MAX_LINE_RANGES; text++) {
        uint64_t first = take_line_number(&text), last = first;
        if (*text == '-') {
            text++;
            last = take_line_number(&text);
        }
        if (first == 0 || last < first || (*text != ',' && *text != '\0'))
            return "expected lines from 1, as in 1-3,7";
        lines->ranges[lines->count].first = first;
        lines->ranges[lines->count++].last = last;
        if (*text == '\0')
            return NULL;
    }
    return "there can be 32 lines or ranges at most";
}

const char *box_value(const char *text, void *field)
{
    for (struct periods *periods = memset(field, 0, sizeof *periods); periods->count < MAX_COLUMNS;
         text++) {
        double period;
        text = take_distance(text, &period);
        if (text == NULL || (*text != ',' && *text != '\0'))
            return "expected numbers, 0 or more, with commas between them";
        periods->values[periods->count++] = period > 0 ? period : INFINITY;
        if (*text == '\0')
            return NULL;
    }
    return "there are more periods than axes";
}

static bool take_amounts(const char *text, struct column_values *amounts, uint64_t least,
                         uint64_t most)
{
    char *end;
    for (amounts->count = 0; amounts->count < MAX_COLUMNS; text = end + 1) {
        errno = 0;
        uint64_t amount = amounts->values[amounts->count++] = strtoull(text, &end, 10);
        if (!isdigit((unsigned char)*text) || errno != 0 || amount < least || amount > most)
            return false;
        if (*end != ',')
            return *end == '\0';
    }
    return false;
}

const char *tolerances_value(const char *text, void *field)
{
    return take_amounts(text, field, 0, UINT64_MAX)
               ? NULL
               : "expected a whole number, 0 or more; or one for each column, with commas between";
}

const char *weights_value(const char *text, void *field)
{
    return take_amounts(text, field, 1, 65536)
               ? NULL
               : "expected a whole number from 1 to 65536 for each column, with commas between";
}
