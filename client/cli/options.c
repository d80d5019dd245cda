#include "client/cli/options.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/console.h"
#include "client/cli/output.h"
#include "proto/address.h"

#define PRIVATE_INDEX "points"
#define MAX_OPERANDS 3

static const struct {
    const char *name, *operands;
    bool has_name, has_file;
} commands[COMMANDS] = {
    [LOAD] = {"load", "NAME FILE", true, true},
    [LIST] = {"list", "no more arguments", false, false},
    [INFO] = {"info", "NAME", true, false},
    [DROP] = {"drop", "NAME", true, false},
    [STATS] = {"stats", "no more arguments", false, false},
    [QUERY] = {"query", "NAME or --points FILE, and then FILE or --self", true, true},
    [BENCH] = {"bench", "NAME or --points FILE, and then FILE", true, true},
};

/* ---- Values: each parser returns NULL, or what it expected. ---- */

static const char *text_value(const char *text, void *field)
{
    *(const char **)field = text;
    return *text != '\0' ? NULL : "it cannot be empty";
}

static const char *address_value(const char *text, void *field)
{
    struct address parsed;
    *(const char **)field = text;
    return address_parse(&parsed, text);
}

/* Whoever uses a count has its limit, and names it. */
static const char *count_value(const char *text, void *field)
{
    char *end;
    unsigned long long count = strtoull(text, &end, 10);
    *(uint32_t *)field = (uint32_t)MIN(count, UINT32_MAX);
    bool whole = isdigit((unsigned char)*text) && *end == '\0';
    return whole && count > 0 && count <= UINT32_MAX
               ? NULL
               : "expected a whole number from 1 to 4294967295";
}

static const char *distance_value(const char *text, void *field)
{
    char *end;
    double distance = *(double *)field = strtod(text, &end);
    return end != text && *end == '\0' && distance >= 0 ? NULL : "expected a number, 0 or more";
}

static const char *seconds_value(const char *text, void *field)
{
    bool valid =
        distance_value(text, field) == NULL && *(double *)field > 0 && *(double *)field < 1e9;
    return valid ? NULL : "expected a number of seconds above 0";
}

static const char *rate_value(const char *text, void *field)
{
    return seconds_value(text, field) == NULL ? NULL : "expected a number above 0 and below 1e9";
}

static const char *dtype_value(const char *text, void *field)
{
    knnd_type type = strcmp(text, real_name(KNND_F32)) == 0 ? KNND_F32 : KNND_F64;
    *(knnd_type *)field = type;
    return strcmp(text, real_name(type)) == 0 ? NULL : "expected f32 or f64";
}

static const char *metric_value(const char *text, void *field)
{
    *(const char **)field = text;
    return strcmp(text, "euclidean") == 0 ? NULL : "the only metric is euclidean";
}

static const char *flag(const char *text, void *field)
{
    (void)text;
    *(bool *)field = true;
    return NULL;
}

static const char *header_flag(const char *text, void *field)
{
    *(enum header *)field = strstr(text, "-no-") == NULL ? HEADER_PRESENT : HEADER_ABSENT;
    return NULL;
}

/* ---- Options ---- */

#define FOR(command) (1U << (command))
#define ALL (FOR(COMMANDS) - 1)
#define SEARCHES (FOR(QUERY) | FOR(BENCH))
#define READERS (FOR(LOAD) | SEARCHES)
/* These stand for a search that is given a file of the index's points. */
#define WITH_POINTS FOR(COMMANDS)
#define WITH_VERIFY FOR(COMMANDS + 1)
#define AT(field) offsetof(struct options, field)

static const struct option {
    const char *name;
    unsigned commands;
    const char *(*parse)(const char *text, void *field); /* a flag's text is its own name */
    size_t field;
} known[] = {
    {"--help", ALL, flag, AT(help)},
    {"-h", ALL, flag, AT(help)},
    {"--version", ALL, flag, AT(version)},
    {"--server", ALL, address_value, AT(server)},
    {"--timeout", ALL, seconds_value, AT(timeout)},
    {"--json", ALL & ~FOR(QUERY), flag, AT(json)},
    {"--columns", READERS, text_value, AT(columns)},
    {"--header", READERS, header_flag, AT(header)},
    {"--no-header", READERS, header_flag, AT(header)},
    {"--points", SEARCHES, text_value, AT(points)},
    {"--points-columns", WITH_POINTS | WITH_VERIFY, text_value, AT(points_columns)},
    {"--points-header", WITH_POINTS | WITH_VERIFY, header_flag, AT(points_header)},
    {"--points-no-header", WITH_POINTS | WITH_VERIFY, header_flag, AT(points_header)},
    {"--metric", FOR(LOAD) | WITH_POINTS, metric_value, AT(metric)},
    {"--dtype", FOR(LOAD) | WITH_POINTS, dtype_value, AT(dtype)},
    {"--skip-invalid", FOR(LOAD) | WITH_POINTS, flag, AT(skip_invalid)},
    {"-k", SEARCHES, count_value, AT(k)},
    {"--self", FOR(QUERY), flag, AT(self)},
    {"--max-distance", FOR(QUERY), distance_value, AT(max_distance)},
    {"-o", FOR(QUERY), text_value, AT(output)},
    {"--output", FOR(QUERY), text_value, AT(output)},
    {"--out-ids", FOR(QUERY), text_value, AT(out_ids)},
    {"--out-distances", FOR(QUERY), text_value, AT(out_distances)},
    {"--connections", FOR(BENCH), count_value, AT(connections)},
    {"--request-size", FOR(BENCH), count_value, AT(request_size)},
    {"--seconds", FOR(BENCH), seconds_value, AT(seconds)},
    {"--rate", FOR(BENCH), rate_value, AT(rate)},
    {"--verify", FOR(BENCH), text_value, AT(verify)},
};

#define KNOWN (sizeof known / sizeof *known)

struct line {
    char **words; /* those still to be read, ended by NULL */
    bool given[KNOWN];
    const char *operands[MAX_OPERANDS];
    int operand_count;
};

/* Not getopt: it takes abbreviations, which every new option could break. */
static bool take_option(struct options *options, struct line *line, const char *word)
{
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    const struct option *option = known;
    while (strlen(option->name) != length || strncmp(option->name, word, length) != 0) {
        if (++option == known + KNOWN)
            return COMPLAIN("unknown option %s", word);
    }

    const char *value = word[length] != '\0' ? word + length + is_long : NULL;
    if (option->parse == flag || option->parse == header_flag) {
        if (value != NULL)
            return COMPLAIN("%s takes no value", option->name);
        value = word;
    } else if (value == NULL && (value = *line->words++) == NULL) {
        return COMPLAIN("%s needs a value", option->name);
    }
    line->given[option - known] = true;
    const char *problem = option->parse(value, (char *)options + option->field);
    return problem == NULL || COMPLAIN("%s %s: %s", option->name, value, problem);
}

static bool take_operand(struct options *options, struct line *line, const char *word)
{
    if (line->operand_count == MAX_OPERANDS)
        return COMPLAIN("unexpected argument '%s'", word);
    line->operands[line->operand_count++] = word;
    while (strcmp(commands[options->command].name, line->operands[0]) != 0) {
        if (++options->command == COMMANDS)
            return COMPLAIN("unknown command '%s'", word);
    }
    return true;
}

static bool take_words(struct options *options, struct line *line)
{
    bool ok = true;
    for (bool only_operands = false; ok && *line->words != NULL;) {
        const char *word = *line->words++;
        if (only_operands || word[0] != '-' || word[1] == '\0')
            ok = take_operand(options, line, word);
        else if (strcmp(word, "--") == 0)
            only_operands = true;
        else
            ok = take_option(options, line, word);
    }
    return ok;
}

static bool check_options(struct options *options, const struct line *line)
{
    if (line->operand_count == 0)
        return COMPLAIN("expected a command");
    options->private_daemon = options->points != NULL;
    unsigned context = FOR(options->command) | (options->private_daemon ? WITH_POINTS : 0) |
                       (options->verify != NULL ? WITH_VERIFY : 0);
    for (size_t i = 0; i < KNOWN; i++) {
        bool needs_points = known[i].commands & WITH_POINTS && context & SEARCHES;
        if (line->given[i] && !(known[i].commands & context))
            return COMPLAIN("%s does not take %s%s", line->operands[0], known[i].name,
                            needs_points ? " without --points" : "");
    }
    return true;
}

static bool take_operands(struct options *options, const struct line *line)
{
    bool has_name = commands[options->command].has_name && !options->private_daemon;
    bool has_file = commands[options->command].has_file && !options->self;
    if (line->operand_count != 1 + has_name + has_file)
        return COMPLAIN("%s takes %s", line->operands[0], commands[options->command].operands);
    options->name = has_name ? line->operands[1] : PRIVATE_INDEX;
    options->file = has_file ? line->operands[1 + has_name] : NULL;
    if (options->command == LOAD)
        options->points = options->file;
    if (options->points_columns == NULL)
        options->points_columns = options->columns;
    if (options->points_header == HEADER_DETECT)
        options->points_header = options->header;
    return true;
}

static bool is_standard(const char *path)
{
    return path != NULL && strcmp(path, "-") == 0;
}

static bool check_outputs(const struct options *options)
{
    const char *outputs[] = {options->output, options->out_ids, options->out_distances};
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++) {
        bool clashes =
            same_file(outputs[i], options->file) || same_file(outputs[i], options->points);
        for (size_t other = 0; other < i; other++)
            clashes |= same_file(outputs[i], outputs[other]) ||
                       (is_standard_output(outputs[i]) && is_standard_output(outputs[other]));
        if (clashes)
            return COMPLAIN("%s is given twice, and would be overwritten", outputs[i]);
    }
    return true;
}

static bool check_search(const struct options *options)
{
    if (options->k == 0)
        return COMPLAIN("say how many neighbours to find, by -k");
    if (is_standard(options->file) + is_standard(options->points) + is_standard(options->verify) >
        1)
        return COMPLAIN("only one file can be standard input");
    if (options->self && options->columns != NULL && !options->private_daemon)
        return COMPLAIN("--self reads no file, so it has no use for --columns");
    return check_outputs(options);
}

bool options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){
        .max_distance = INFINITY, .connections = 1, .request_size = 1, .seconds = 5};
    struct line line = {.words = argv + (argc > 0)};
    if (!take_words(options, &line))
        return false;
    if (options->help || options->version)
        return true;
    return check_options(options, &line) && take_operands(options, &line) &&
           (!(FOR(options->command) & SEARCHES) || check_search(options));
}
