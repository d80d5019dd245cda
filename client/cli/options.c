#include "client/cli/options.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/output.h"
#include "client/common/dtype.h"
#include "client/formats/console.h"

#define PRIVATE_INDEX "points"
#define MAX_OPERANDS 3

#define SEARCH_OPERANDS "NAME or --points FILE, and then FILE or --self"

static const struct {
    const char *name, *operands;
    bool has_name, has_file;
    const char *question; /* how to ask one, if it needs one */
} commands[COMMANDS] = {
    [LOAD] = {"load", "NAME FILE", true, true, NULL},
    [LIST] = {"list", "no more arguments", false, false, NULL},
    [INFO] = {"info", "NAME", true, false, NULL},
    [DROP] = {"drop", "NAME", true, false, NULL},
    [STATS] = {"stats", "no more arguments", false, false, NULL},
    [QUERY] = {"query", SEARCH_OPERANDS, true, true, "how many neighbours to find, by -k"},
    [RADIUS] = {"radius", SEARCH_OPERANDS, true, true, "how far, by -r or --radius-column"},
    [PAIR_COUNTS] = {"pairs", SEARCH_OPERANDS, true, true, "which bins, by --edges or --bins"},
    [HISTOGRAM] = {"histogram", "NAME or --points FILE", true, false, NULL},
    [MATCH] = {"match", "NAME or --points FILE, and then FILE", true, true,
               "how many rows to find, by -k"},
    [BENCH] = {"bench", "NAME or --points FILE, and then FILE", true, true,
               "what to time, by -k, -r, --edges or --bins"},
};

const char *command_name(enum command command)
{
    return commands[command].name;
}

/* ---- Options ---- */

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

#define ALL (FOR(COMMANDS) - 1)
#define SEARCHES (ANSWERERS | FOR(BENCH))
#define READERS (FOR(LOAD) | SEARCHES | FOR(MATCH) | WITH_POINTS(FOR(HISTOGRAM)))
#define BINNERS (FOR(PAIR_COUNTS) | FOR(HISTOGRAM) | FOR(BENCH))
#define WRITERS (ANSWERERS | FOR(HISTOGRAM) | FOR(MATCH))
#define POINTS_TAKERS (SEARCHES | FOR(HISTOGRAM) | FOR(MATCH))
#define LOADERS (FOR(LOAD) | WITH_POINTS(POINTS_TAKERS))
#define POINT_LOADERS (FOR(LOAD) | WITH_POINTS(SEARCHES | FOR(HISTOGRAM)))
#define MATCH_LOADERS (FOR(LOAD) | WITH_POINTS(FOR(MATCH)))
#define WITH_VERIFY FOR(2 * COMMANDS) /* bench, when it is given --verify */
#define AT(field) offsetof(struct options, field)
/* For any file, and again for that of the points alone. */
#define HINT(name, parse, field)                                                                  \
    {"--" name, READERS, parse, AT(hints.field)},                                                 \
    {                                                                                             \
        "--points-" name, WITH_POINTS(POINTS_TAKERS) | WITH_VERIFY, parse, AT(points_hints.field) \
    }

static const struct option {
    const char *name;
    unsigned commands;
    value_parser *parse; /* a flag's text is its own name */
    size_t field;
} known[] = {
    {"--help", ALL, flag, AT(help)},
    {"-h", ALL, flag, AT(help)},
    {"--version", ALL, flag, AT(version)},
    {"--server", ALL, address_value, AT(servers)},
    {"--token-file", ALL, text_value, AT(access.token_file)},
    {"--tls", ALL, flag, AT(access.tls)},
    {"--no-tls", ALL, flag, AT(access.no_tls)},
    {"--tls-ca", ALL, text_value, AT(access.tls_ca)},
    {"--tls-certificate", ALL, text_value, AT(access.tls_certificate)},
    {"--tls-key", ALL, text_value, AT(access.tls_key)},
    {"--tls-name", ALL, text_value, AT(access.tls_name)},
    {"--timeout", ALL, patience_value, AT(timeout)},
    {"--retry-time", ALL & ~FOR(BENCH), patience_value, AT(retry)},
    {"--json", ALL & ~WRITERS, flag, AT(json)},
    HINT("columns", text_value, columns),
    HINT("column-units", text_value, units),
    HINT("allow-rounding", flag, allow_rounding),
    HINT("format", format_value, format),
    HINT("hdu", text_value, hdu),
    HINT("encoding", encoding_value, encoding),
    HINT("header", header_flag, header),
    HINT("no-header", header_flag, header),
    HINT("delimiter", delimiter_value, delimiter),
    HINT("decimal", decimal_value, decimal),
    HINT("ignore-lines", lines_value, ignored),
    HINT("no-quotes", flag, no_quotes),
    HINT("comments", flag, comments),
    HINT("no-comments", flag, no_comments),
    HINT("count-empty-rows", flag, count_empty_rows),
    {"--id-column", READERS, text_value, AT(id_column)},
    {"--points", POINTS_TAKERS, text_value, AT(points)},
    {"--metric", LOADERS, metric_value, AT(metric)},
    {"--box", POINT_LOADERS, box_value, AT(box)},
    {"--dtype", LOADERS, dtype_value, AT(dtype)},
    {"--skip-invalid", POINT_LOADERS | ANSWERERS, flag, AT(skip_invalid)},
    {"--ignore-case", MATCH_LOADERS | FOR(MATCH), flag, AT(ignore_case)},
    {"--gram", MATCH_LOADERS, count_value, AT(gram)},
    {"--self", ANSWERERS, flag, AT(self)},
    {"--unit", SEARCHES, unit_value, AT(question.unit)},
    {"-k", FOR(QUERY) | FOR(MATCH) | FOR(BENCH), count_value, AT(question.k)},
    {"--max-distance", FOR(QUERY), distance_value, AT(question.reach)},
    {"--kth", FOR(QUERY), flag, AT(kth)},
    {"-r", FOR(RADIUS) | FOR(BENCH), distance_value, AT(question.reach)},
    {"--radius-column", FOR(RADIUS), text_value, AT(radius_column)},
    {"--count", FOR(RADIUS) | FOR(BENCH), flag, AT(count)},
    {"--edges", BINNERS, edges_value, AT(bins)},
    {"--bins", BINNERS, bins_value, AT(bins)},
    {"--log", BINNERS, flag, AT(log)},
    {"--column", FOR(HISTOGRAM), column_value, AT(bins)},
    {"--where", FOR(HISTOGRAM), where_value, AT(bins)},
    {"--tolerance", FOR(MATCH), tolerances_value, AT(question.tolerances)},
    {"--weights", FOR(MATCH), weights_value, AT(question.weights)},
    {"--candidates", FOR(MATCH), count_value, AT(question.candidates)},
    {"--ids-only", SEARCHES & ~FOR(PAIR_COUNTS), flag, AT(ids_only)},
    {"--row-numbers", (SEARCHES & ~FOR(PAIR_COUNTS)) | FOR(MATCH), flag, AT(question.row_numbers)},
    {"--keep", FOR(QUERY) | FOR(RADIUS) | FOR(MATCH), text_value, AT(keep)},
    {"-o", WRITERS, text_value, AT(output)},
    {"--output", WRITERS, text_value, AT(output)},
    {"--out-ids", FOR(QUERY), text_value, AT(out_ids)},
    {"--out-distances", FOR(QUERY), text_value, AT(out_distances)},
    {"--connections", FOR(BENCH), count_value, AT(connections)},
    {"--request-size", FOR(BENCH), count_value, AT(request_size)},
    {"--seconds", FOR(BENCH), seconds_value, AT(seconds)},
    {"--rate", FOR(BENCH), rate_value, AT(rate)},
    {"--verify", FOR(BENCH), text_value, AT(verify)},
};

#define KNOWN (sizeof known / sizeof *known)

#define MOST_RIVALS 5
#define QUESTIONS 0

/* Sets of options of which a command takes one at most. */
static const char *const rivals[][MOST_RIVALS] = {
    [QUESTIONS] = {"-k", "-r", "--radius-column", "--edges", "--bins"},
    {"--ids-only", "--kth", "--count", "--edges", "--bins"},
    {"--row-numbers", "--kth", "--count", "--edges", "--bins"},
    {"--count", "-k"},
    {"--out-ids", "--kth"},
    {"--out-distances", "--ids-only"},
};

/* ---- Words ---- */

struct line {
    char **words; /* those still to be read, ended by NULL */
    bool given[KNOWN];
    const char *operands[MAX_OPERANDS];
    int operand_count;
    char fault[512]; /* the first that was found */
};

/* The words after a fault are still read, because the command or --help may be among them. */
__attribute__((format(printf, 2, 3))) static void note_fault(struct line *line, const char *format,
                                                             ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (*line->fault == '\0')
        vsnprintf(line->fault, sizeof line->fault, format, arguments);
    va_end(arguments);
}

/* Or NULL. */
static const struct option *find_option(const char *name, size_t length)
{
    for (const struct option *option = known; option < known + KNOWN; option++) {
        if (strlen(option->name) == length && strncmp(option->name, name, length) == 0)
            return option;
    }
    return NULL;
}

unsigned options_takers(const char *name, size_t length)
{
    const struct option *option = find_option(name, length);
    return option != NULL ? option->commands : 0;
}

/* Not getopt: it takes abbreviations, which every new option could break. */
static void take_option(struct options *options, struct line *line, const char *word)
{
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    const struct option *option = find_option(word, length);
    const char *value = word[length] != '\0' ? word + length + is_long : NULL;
    bool is_flag = option != NULL && (option->parse == flag || option->parse == header_flag);

    if (option == NULL) { /* without its value, in case that is a token */
        note_fault(line, "unknown option %.*s", is_long ? (int)length : INT_MAX, word);
    } else if (is_flag && value != NULL) {
        note_fault(line, "%s takes no value", option->name);
    } else if (!is_flag && value == NULL && *line->words == NULL) {
        note_fault(line, "%s needs a value", option->name);
    } else {
        if (value == NULL)
            value = is_flag ? word : *line->words++;
        line->given[option - known] = true;
        const char *problem = option->parse(value, (char *)options + option->field);
        if (problem != NULL)
            note_fault(line, "%s %.200s: %s", option->name, value, problem);
    }
}

static enum command find_command(const char *name)
{
    enum command command = 0;
    while (command < COMMANDS && strcmp(commands[command].name, name) != 0)
        command++;
    return command;
}

static void take_operand(struct options *options, struct line *line, const char *word)
{
    bool is_first = line->operand_count == 0;
    if (is_first && strcmp(word, "help") == 0) {
        options->help = true;
        return;
    }
    if (is_first && (options->command = find_command(word)) == NO_COMMAND)
        note_fault(line, "unknown command '%s'", word);
    if (line->operand_count == MAX_OPERANDS)
        note_fault(line, "unexpected argument '%s'", word);
    else
        line->operands[line->operand_count++] = word;
}

static void take_words(struct options *options, struct line *line)
{
    for (bool only_operands = false; *line->words != NULL;) {
        const char *word = *line->words++;
        if (only_operands || word[0] != '-' || word[1] == '\0')
            take_operand(options, line, word);
        else if (strcmp(word, "--") == 0)
            only_operands = true;
        else
            take_option(options, line, word);
    }
}

/* ---- The command as a whole ---- */

static bool check_options(struct options *options, const struct line *line)
{
    if (line->operand_count == 0)
        return COMPLAIN("expected a command");
    options->private_daemon = options->points != NULL;
    unsigned command = FOR(options->command);
    unsigned context = command | (options->private_daemon ? WITH_POINTS(command) : 0) |
                       (options->verify != NULL ? WITH_VERIFY : 0);
    for (size_t i = 0; i < KNOWN; i++) {
        bool needs_points = known[i].commands & WITH_POINTS(command);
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
    return true;
}

/* What settles one file could spoil another, so only columns are shared unless the two are one. */
static void settle_hints(struct options *options)
{
    const char *points = options->verify != NULL ? options->verify : options->points;
    if (options->command == LOAD || options->command == HISTOGRAM || options->self ||
        same_file(points, options->file))
        hints_inherit(&options->points_hints, &options->hints);
    else
        hints_inherit(&options->points_hints, &(struct hints){.columns = options->hints.columns});
}

static bool is_given(const struct line *line, const char *name)
{
    return line->given[find_option(name, strlen(name)) - known];
}

/* Whatever speaks of matching implies that metric. */
static bool settle_match(struct options *options, const struct line *line)
{
    const char *dtype = knnd_dtype_name(options->dtype);
    const char *metric = knnd_metric_name(options->metric);
    bool has_dtype = is_given(line, "--dtype"), has_metric = options->has_metric;
    bool is_match = has_metric  ? options->metric == KNND_MATCH
                    : has_dtype ? !dtype_is_real(options->dtype)
                                : options->command == MATCH;
    if (options->gram > 0 && options->dtype != KNND_TEXT)
        return COMPLAIN("--gram needs --dtype text");
    if (options->ignore_case && options->points != NULL && options->dtype != KNND_TOKENS &&
        options->dtype != KNND_TEXT)
        return COMPLAIN("--ignore-case needs --dtype tokens or text");
    if (has_dtype && dtype_is_real(options->dtype) == is_match)
        return COMPLAIN("--dtype %s does not go with --metric %s", dtype, metric);
    if (!is_match)
        return options->command != MATCH ||
               COMPLAIN("match does not go with %s %s", has_metric ? "--metric" : "--dtype",
                        has_metric ? metric : dtype);
    if (options->command != LOAD && options->command != MATCH)
        return COMPLAIN("%s does not take a match index; use knn match", line->operands[0]);
    static const char *const for_points[] = {"--box", "--skip-invalid"};
    for (size_t i = 0; i < sizeof for_points / sizeof *for_points; i++) {
        if (is_given(line, for_points[i]))
            return COMPLAIN("%s does not go with --metric match", for_points[i]);
    }
    options->metric = KNND_MATCH;
    options->dtype = has_dtype ? options->dtype : KNND_I64;
    return true;
}

/* Sets `given` to those of the set that were, and returns how many. */
static size_t find_rivals(const struct line *line, size_t set, const char *given[MOST_RIVALS])
{
    size_t count = 0;
    for (size_t i = 0; i < MOST_RIVALS && rivals[set][i] != NULL; i++) {
        if (is_given(line, rivals[set][i]))
            given[count++] = rivals[set][i];
    }
    return count;
}

static bool check_rivals(const struct options *options, const struct line *line)
{
    const char *given[MOST_RIVALS], *question = commands[options->command].question;
    if (question == NULL)
        return true;
    for (size_t set = 0; set < sizeof rivals / sizeof *rivals; set++) {
        if (find_rivals(line, set, given) > 1)
            return COMPLAIN("%s does not go with %s", given[0], given[1]);
    }
    return find_rivals(line, QUESTIONS, given) > 0 || COMPLAIN("say %s", question);
}

static bool settle_edges(struct options *options)
{
    const struct bins *bins = &options->bins;
    bool of_distances = options->command != HISTOGRAM;
    bool is_even = !of_distances && bins->binning_count == 0;
    for (size_t i = 0; i < bins->binning_count; i++) {
        struct binning *binning = &bins->binnings[i];
        const char *problem = binning_check(binning, of_distances);
        is_even |= binning->range.bins > 0;
        if (problem == NULL && binning->range.bins > 0 && !binning->follows_data)
            problem = bin_range_divide(&binning->range, options->log, &binning->edges);
        if (problem != NULL)
            return COMPLAIN("%s %.200s: %s", binning->option, binning->text, problem);
        options->question.edges = binning->edges;
    }
    return is_even || !options->log || COMPLAIN("--log needs --bins");
}

/* Asks for no more than will be written. */
static void settle_question(struct options *options)
{
    struct question *question = &options->question;
    if (options->command == MATCH)
        question->kind = MATCHES;
    else if (question->k > 0)
        question->kind = options->kth ? KTH : NEAREST;
    else if (question->edges.count > 0)
        question->kind = PAIRS;
    else
        question->kind = options->count ? COUNTS : LISTS;

    if (options->output == NULL && options->out_ids == NULL && options->out_distances == NULL)
        options->output = "-";
    bool has_csv = options->output != NULL;
    question->with_ids = has_csv || options->out_ids != NULL;
    question->with_distances = (has_csv && !options->ids_only) || options->out_distances != NULL;
}

static bool conflicts_check(const struct options *options);

bool options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){.command = NO_COMMAND,
                                .retry = NAN,
                                .question.reach = INFINITY,
                                .connections = 1,
                                .request_size = 1,
                                .seconds = 5};
    struct line line = {.words = argv + (argc > 0)};
    take_words(options, &line);
    if (options->help && (options->command != NO_COMMAND || line.operand_count == 0))
        return true;
    if (*line.fault != '\0')
        return COMPLAIN("%s", line.fault);
    if (options->version)
        return true;
    options->has_metric = is_given(&line, "--metric");
    if (!check_options(options, &line) || !take_operands(options, &line) ||
        !check_rivals(options, &line) || !settle_edges(options) || !settle_match(options, &line))
        return false;
    settle_hints(options);
    settle_question(options);
    return conflicts_check(options);
}

void options_free(struct options *options)
{
    bins_free(&options->bins);
}

static bool check_metric(const struct options *options)
{
    knnd_metric metric = options->metric;
    if (options->box.count > 0 && (metric == KNND_COSINE || metric == KNND_SPHERE))
        return COMPLAIN("--box does not go with --metric %s", knnd_metric_name(metric));
    if (metric == KNND_SPHERE && options->dtype == KNND_F32)
        return COMPLAIN("--metric sphere works in float64, so it does not go with --dtype f32");
    if (options->private_daemon && metric != KNND_SPHERE &&
        options->question.unit != KNND_DEFAULT_UNIT)
        return COMPLAIN("--unit needs --metric sphere");
    return true;
}

static bool check_comments(const struct hints *hints, const char *prefix)
{
    return !hints->comments || !hints->no_comments ||
           COMPLAIN("%scomments does not go with %sno-comments", prefix, prefix);
}

static bool check_self_join(const struct options *options)
{
    const char *beside = options->radius_column != NULL ? "--radius-column"
                         : options->keep != NULL        ? "--keep"
                                                        : NULL;
    if (options->private_daemon)
        return beside == NULL || !is_stream(options->points) ||
               COMPLAIN("--self with %s reads the points twice, so they must be in a regular file",
                        beside);
    const char *idle = options->hints.columns != NULL     ? "--columns"
                       : hints_are_given(&options->hints) ? "options about one"
                       : options->id_column != NULL       ? "--id-column"
                       : options->skip_invalid            ? "--skip-invalid"
                                                          : beside;
    return idle == NULL || COMPLAIN("--self reads no file, so it has no use for %s", idle);
}

static bool is_standard(const char *path)
{
    return path != NULL && strcmp(path, "-") == 0;
}

static bool check_inputs(const struct options *options)
{
    bool has_points = options->private_daemon && is_standard(options->points);
    return is_standard(options->file) + has_points + is_standard(options->verify) <= 1 ||
           COMPLAIN("only one file can be standard input");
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
    return options->keep == NULL || options->output != NULL ||
           COMPLAIN("--keep adds to the CSV, so with arrays it needs -o");
}

static bool check_csv_name(const struct options *options)
{
    const char *format = output_conflicting_format(options->output, OUTPUT_CSV);
    bool wants_arrays = format != NULL && strstr(format, "NumPy") != NULL;
    return format == NULL ||
           COMPLAIN("-o %s: that name is for %s, but -o writes CSV; %s", options->output, format,
                    wants_arrays ? "for .npy arrays, query has --out-ids and --out-distances"
                                 : "name it .csv, .tsv or .csv.gz, and convert that");
}

static bool check_array_name(const char *option, const char *path)
{
    const char *format = output_conflicting_format(path, OUTPUT_NPY);
    return format == NULL ||
           COMPLAIN("%s %s: that name is for %s, but %s writes a plain .npy; name it so, or for "
                    "CSV give -o",
                    option, path, format, option);
}

static bool check_servers(const struct options *options)
{
    enum command command = options->command;
    return options->servers.count <= 1 || command == LOAD || command == INFO || command == DROP ||
           COMPLAIN("only load, info and drop take more than one --server; to ask replicas, give "
                    "the address of their proxy");
}

static bool check_access(const struct access *access)
{
    return !access->no_tls || !access_asks_for_tls(access) ||
           COMPLAIN("--no-tls does not go with the other options for TLS");
}

static bool conflicts_check(const struct options *options)
{
    return check_servers(options) && check_access(&options->access) && check_metric(options) &&
           check_comments(&options->hints, "--") &&
           check_comments(&options->points_hints, "--points-") &&
           (!options->self || check_self_join(options)) && check_inputs(options) &&
           check_outputs(options) && check_csv_name(options) &&
           check_array_name("--out-ids", options->out_ids) &&
           check_array_name("--out-distances", options->out_distances);
}
