#include "client/cli/values.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/table.h"
#include "proto/address.h"

/* Adds to the addresses of any earlier --server. */
static const char *parse_address(struct option_arg *arg)
{
    struct addresses *addresses = arg->field;
    for (size_t i = 0; i < addresses->count; i++) {
        if (strcmp(addresses->each[i], arg->text) == 0)
            return "it is given twice";
    }
    if (addresses->count == MAX_SERVERS)
        return "there can be at most 256 servers";
    addresses->each[addresses->count++] = arg->text;
    struct address parsed;
    return address_parse(&parsed, arg->text);
}

/* ---- Numbers ---- */

/* Returns what follows the number, or NULL if the text starts with none. */
static const char *take_number(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return end != text && !isnan(*number) ? end : NULL;
}

static const char *parse_distance(struct option_arg *arg)
{
    const char *rest = take_number(arg->text, arg->field);
    return rest != NULL && *rest == '\0' ? NULL : "expected a number";
}

static const char *parse_timeout(struct option_arg *arg)
{
    return option_read_real(arg->text, arg->field) ? NULL
                                                   : "expected a number of seconds, 0 or more";
}

static const char *parse_rate(struct option_arg *arg)
{
    return option_seconds.parse(arg) == NULL ? NULL : "expected a number above 0 and below 1e9";
}

/* ---- Words ---- */

static const char *const dtypes[] = {
    [KNND_F32] = "f32",       [KNND_F64] = "f64",   [KNND_I64] = "i64",
    [KNND_TOKENS] = "tokens", [KNND_TEXT] = "text",
};
static const char *const metrics[] = {
    [KNND_EUCLIDEAN] = "euclidean",
    [KNND_MANHATTAN] = "manhattan",
    [KNND_CHEBYSHEV] = "chebyshev",
    [KNND_COSINE] = "cosine",
    [KNND_SPHERE] = "sphere",
    [KNND_MATCH] = "match",
    [KNND_DOT] = "dot",
};
static const char *const units[] = {
    [KNND_DEGREES] = "deg",   [KNND_ARCMINUTES] = "arcmin", [KNND_ARCSECONDS] = "arcsec",
    [KNND_KILOMETRES] = "km", [KNND_METRES] = "m",
};

const char *unit_name(knnd_unit unit)
{
    return units[unit == KNND_DEFAULT_UNIT ? KNND_DEGREES : unit];
}

static const char *parse_format(struct option_arg *arg)
{
    *(const char **)arg->field = arg->text;
    return format_is_extension(arg->text) ? NULL : "expected " FORMAT_NAMES;
}

static const char *parse_encoding(struct option_arg *arg)
{
    iconv_t converter = iconv_open("UTF-8", arg->text);
    if ((intptr_t)converter == -1)
        return "expected a name that iconv -l lists, such as cp1252";
    iconv_close(converter);
    return option_text.parse(arg); /* iconv takes an empty name for the locale's encoding */
}

/* Reads a mark, given by its name or as itself. Returns '\0' for anything else. */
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

static const char *parse_delimiter(struct option_arg *arg)
{
    char mark = *(char *)arg->field = take_mark(arg->text);
    bool valid = mark == '\t' || mark == BLANKS ||
                 (ispunct((unsigned char)mark) && strchr("\"#.+-", mark) == NULL);
    return valid ? NULL : "expected " DELIMITER_NAMES;
}

static const char *parse_decimal(struct option_arg *arg)
{
    char mark = *(char *)arg->field = take_mark(arg->text);
    return mark == '.' || mark == ',' ? NULL : "expected point or comma";
}

/* ---- Lists ---- */

/* Reads a line number and advances the text. Returns 0 if there is none. */
static uint64_t take_line_number(const char **text)
{
    char *end;
    uint64_t line = isdigit((unsigned char)**text) ? strtoull(*text, &end, 10) : 0;
    *text = line > 0 ? end : *text;
    return line;
}

/* Adds to the lines of any earlier --ignore-lines. */
static const char *parse_lines(struct option_arg *arg)
{
    const char *text = arg->text;
    for (struct line_ranges *lines = arg->field; lines->count < MAX_LINE_RANGES; text++) {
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

static const char *parse_box(struct option_arg *arg)
{
    const char *text = arg->text;
    for (struct periods *periods = memset(arg->field, 0, sizeof *periods);
         periods->count < MAX_COLUMNS; text++) {
        double period;
        text = take_number(text, &period);
        if (text == NULL || period < 0 || (*text != ',' && *text != '\0'))
            return "expected numbers, 0 or more, with commas between them";
        periods->values[periods->count++] = period > 0 ? period : INFINITY;
        if (*text == '\0')
            return NULL;
    }
    return "there are more periods than axes";
}

static bool take_column_values(const char *text, struct column_values *list, uint64_t min,
                               uint64_t max)
{
    char *end;
    for (list->count = 0; list->count < MAX_COLUMNS; text = end + 1) {
        errno = 0;
        uint64_t value = list->values[list->count++] = strtoull(text, &end, 10);
        if (!isdigit((unsigned char)*text) || errno != 0 || value < min || value > max)
            return false;
        if (*end != ',')
            return *end == '\0';
    }
    return false;
}

static const char *parse_tolerances(struct option_arg *arg)
{
    return take_column_values(arg->text, arg->field, 0, UINT64_MAX)
               ? NULL
               : "expected a whole number, 0 or more; or one for each column, with commas between";
}

static const char *parse_weights(struct option_arg *arg)
{
    return take_column_values(arg->text, arg->field, 1, 65536)
               ? NULL
               : "expected a whole number from 1 to 65536 for each column, with commas between";
}

/* ---- Bins ---- */

static struct binning *add_binning(const struct option_arg *arg)
{
    struct bins *bins = arg->field;
    bins->binnings = grow_array(bins->binnings, bins->binning_count, sizeof *bins->binnings);
    struct binning *binning = &bins->binnings[bins->binning_count++];
    *binning = (struct binning){.option = arg->name, .text = arg->text};
    return binning;
}

bool edges_ascend(const struct edges *edges)
{
    size_t edge = 1;
    while (edge < edges->count && edges->values[edge - 1] < edges->values[edge])
        edge++;
    return edge == edges->count;
}

static const char *parse_edges(struct option_arg *arg)
{
    const char *text = arg->text;
    struct edges *edges = &add_binning(arg)->edges;
    do {
        edges->values = grow_array(edges->values, edges->count, sizeof *edges->values);
        text = take_number(text, &edges->values[edges->count++]);
        if (text == NULL || (*text != ',' && *text != '\0'))
            return "expected numbers, with commas between them";
    } while (*text++ != '\0');
    if (edges->count < 2)
        return "a bin needs two edges";
    return edges_ascend(edges) ? NULL : "the edges are out of order; each must be above the last";
}

/* Reads a finite number and a colon. Returns what follows them, or NULL. */
static const char *take_end(const char *text, double *end)
{
    const char *rest = take_number(text, end);
    return rest != NULL && *rest == ':' && isfinite(*end) ? rest + 1 : NULL;
}

static const char *parse_bins(struct option_arg *arg)
{
    const char *text = arg->text;
    struct binning *binning = add_binning(arg);
    struct bin_range *range = &binning->range;
    binning->follows_data = option_read_count(text, &range->bins);
    if (binning->follows_data)
        return NULL;
    if ((text = take_end(text, &range->low)) == NULL ||
        (text = take_end(text, &range->high)) == NULL || !option_read_count(text, &range->bins))
        return "expected LOW:HIGH:N: two finite numbers, and how many bins; or N, for a histogram";
    return range->low < range->high ? NULL : "LOW must be below HIGH";
}

/* Reads a number, which may be left out, and then the mark. Returns what follows, or NULL. */
static const char *take_limit(const char *text, char mark, double *limit)
{
    if (*text != mark)
        text = take_number(text, limit);
    return text != NULL && *text == mark ? text + 1 : NULL;
}

static const char *parse_where(struct option_arg *arg)
{
    const char *text = arg->text;
    struct bins *bins = arg->field;
    const char *equals = strrchr(text, '='), *rest;
    struct where_range range = {.text = text, .low = -INFINITY, .high = INFINITY};
    if (equals == NULL || equals == text ||
        (rest = take_limit(equals + 1, ':', &range.low)) == NULL ||
        take_limit(rest, '\0', &range.high) == NULL)
        return "expected COLUMN=LOW:HIGH, where either end may be left out";
    range.name_length = (size_t)(equals - text);
    bins->wheres = grow_array(bins->wheres, bins->where_count, sizeof range);
    bins->wheres[bins->where_count++] = range;
    return range.low < range.high ? NULL : "LOW must be below HIGH";
}

static const char *parse_column(struct option_arg *arg)
{
    struct bins *bins = arg->field;
    bins->columns = grow_array(bins->columns, bins->column_count, sizeof *bins->columns);
    arg->field = &bins->columns[bins->column_count++];
    return option_text.parse(arg);
}

void bins_free(struct bins *bins)
{
    for (size_t i = 0; i < bins->binning_count; i++)
        free(bins->binnings[i].edges.values);
    free(bins->binnings);
    free(bins->wheres);
    free(bins->columns);
}

/* ---- The types ---- */

const struct option_type address_value = {.parse = parse_address};
const struct option_type distance_value = {.parse = parse_distance};
const struct option_type timeout_value = {.parse = parse_timeout};
const struct option_type rate_value = {.parse = parse_rate};
const struct option_type dtype_value = {OPTION_CHOICES(dtypes)};
const struct option_type metric_value = {OPTION_CHOICES(metrics)};
const struct option_type unit_value = {OPTION_CHOICES(units)};
const struct option_type format_value = {
    .parse = parse_format, .suggestions = "csv xyz fvecs ivecs bvecs fbin ibin u8bin i8bin"};
const struct option_type encoding_value = {.parse = parse_encoding,
                                           .suggestions = "$(iconv -l | tr -d /)"};
const struct option_type delimiter_value = {.parse = parse_delimiter,
                                            .suggestions = "comma semicolon tab space"};
const struct option_type decimal_value = {.parse = parse_decimal, .suggestions = "point comma"};
const struct option_type lines_value = {.parse = parse_lines};
const struct option_type box_value = {.parse = parse_box};
const struct option_type tolerances_value = {.parse = parse_tolerances};
const struct option_type weights_value = {.parse = parse_weights};
const struct option_type edges_value = {.parse = parse_edges};
const struct option_type bins_value = {.parse = parse_bins};
const struct option_type where_value = {.parse = parse_where};
const struct option_type column_value = {.parse = parse_column};
