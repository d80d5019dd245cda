#include "client/cli/options.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/histogram.h"
#include "client/cli/output.h"
#include "client/formats/console.h"

#define PRIVATE_INDEX "points"
#define MAX_OPERANDS 3
#define MAX_EXCLUSIVE 5
#define QUESTIONS 0

/* Sets of options of which a command takes one at most. */
static const char *const exclusive[][MAX_EXCLUSIVE] = {
    [QUESTIONS] = {"-k", "-r", "--radius-column", "--edges", "--bins"},
    {"--ids-only", "--kth", "--count", "--edges", "--bins"},
    {"--row-numbers", "--kth", "--count", "--edges", "--bins"},
    {"--count", "-k"},
    {"--out-ids", "--kth"},
    {"--out-distances", "--ids-only"},
};

/* What a command asks for when it has none of the QUESTIONS. */
static const char *const missing_questions[COMMANDS] = {
    [QUERY] = "how many neighbours to find, by -k",
    [RADIUS] = "how far, by -r or --radius-column",
    [PAIR_COUNTS] = "which bins, by --edges or --bins",
    [MATCH] = "how many rows to find, by -k",
    [BENCH] = "what to time, by -k, -r, --edges or --bins",
};

/* ---- Reading the words ---- */

struct command_line {
    const char *given[MAX_OPTIONS]; /* each option as it was spelt, by its row; or NULL */
    const char *operands[MAX_OPERANDS];
    int operand_count;
    char error[512]; /* the first */
};

/* The words after an error are still read, because the command or --help may be among them. */
__attribute__((format(printf, 2, 3))) static void note_error(struct command_line *line,
                                                             const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (*line->error == '\0')
        vsnprintf(line->error, sizeof line->error, format, arguments);
    va_end(arguments);
}

static enum command find_command(const char *name)
{
    enum command command = 0;
    while (command < COMMANDS && strcmp(knn_program.commands[command].name, name) != 0)
        command++;
    return command;
}

static void take_operand(struct options *options, struct command_line *line, const char *word)
{
    bool is_first = line->operand_count == 0;
    if (is_first && strcmp(word, "help") == 0) {
        options->help = true;
        return;
    }
    if (is_first && (options->command = find_command(word)) == NO_COMMAND)
        note_error(line, "unknown command '%s'", word);
    if (line->operand_count == MAX_OPERANDS)
        note_error(line, "unexpected argument '%s'", word);
    else
        line->operands[line->operand_count++] = word;
}

static void read_words(struct options *options, struct command_line *line, int argc, char **argv)
{
    struct option_reader reader = {knn_program.options, options, .argc = argc, .argv = argv};
    struct option_arg arg;
    for (enum option_event event; (event = option_next(&reader, &arg)) != OPTION_END;) {
        if (event == OPTION_STORED)
            line->given[arg.spec - knn_program.options] = arg.name;
        else if (event == OPTION_OPERAND)
            take_operand(options, line, arg.word);
        else if (event == OPTION_UNKNOWN) /* without its value, in case that is a token */
            note_error(line, "unknown option %.*s",
                       (int)strcspn(arg.word, arg.word[1] == '-' ? "=" : ""), arg.word);
        else if (event == OPTION_TAKES_NO_VALUE)
            note_error(line, "%s takes no value", arg.name);
        else if (event == OPTION_NEEDS_VALUE)
            note_error(line, "%s needs a value", arg.name);
        else
            note_error(line, "%s %.200s: %s", arg.name, arg.text, arg.problem);
    }
}

static bool is_given(const struct command_line *line, const char *name)
{
    return line->given[option_find(knn_program.options, name) - knn_program.options] != NULL;
}

/* ---- Which options go together ---- */

static bool check_options(struct options *options, const struct command_line *line)
{
    if (line->operand_count == 0)
        return COMPLAIN("expected a command");
    options->private_daemon = options->points != NULL;
    unsigned command = FOR(options->command);
    unsigned context = command | (options->private_daemon ? WITH_POINTS(command) : 0) |
                       (options->verify != NULL ? WITH_VERIFY : 0);
    for (size_t i = 0; i < MAX_OPTIONS; i++) {
        if (line->given[i] == NULL)
            continue;
        unsigned commands = option_commands(&knn_program.options[i]);
        if (!(commands & context))
            return COMPLAIN("%s does not take %s%s", line->operands[0], line->given[i],
                            commands & WITH_POINTS(command) ? " without --points" : "");
    }
    return true;
}

static bool report_operands(enum command command)
{
    const char *name = knn_program.commands[command].name;
    const char *operands = knn_program.commands[command].operands;
    if (!(FOR(command) & INDEX_COMMANDS))
        return COMPLAIN("%s takes %s", name, *operands != '\0' ? operands : "no more arguments");
    return COMPLAIN("%s takes NAME or --points FILE%s%s", name,
                    strstr(operands, "FILE") != NULL ? ", and then FILE" : "",
                    FOR(command) & QUERY_COMMANDS ? " or --self" : "");
}

static bool take_operands(struct options *options, const struct command_line *line)
{
    const char *operands = knn_program.commands[options->command].operands;
    bool has_name = strstr(operands, "NAME") != NULL && !options->private_daemon;
    bool has_file = strstr(operands, "FILE") != NULL && !options->self;
    if (line->operand_count != 1 + has_name + has_file)
        return report_operands(options->command);
    options->name = has_name ? line->operands[1] : PRIVATE_INDEX;
    options->file = has_file ? line->operands[1 + has_name] : NULL;
    if (options->command == LOAD)
        options->points = options->file;
    return true;
}

/* Gives each --points-NAME that is unset the value of --NAME. */
static void share_all_hints(struct options *options)
{
    static const char unset[sizeof(struct hints)];
    for (const struct option_spec *row = knn_program.options; !option_ends_table(row); row++) {
        size_t at = row->offset - offsetof(struct options, points_hints);
        char *field = (char *)options + row->offset;
        if (at < sizeof(struct hints) && memcmp(field, unset, row->size) == 0)
            memcpy(field, (const char *)&options->hints + at, row->size);
    }
}

/* A hint for one file could be wrong for another, so two different files share only --columns. */
static void resolve_hints(struct options *options)
{
    const char *points = options->verify != NULL ? options->verify : options->points;
    if (options->command == LOAD || options->command == HISTOGRAM || options->self ||
        same_file(points, options->file))
        share_all_hints(options);
    else if (options->points_hints.columns == NULL)
        options->points_hints.columns = options->hints.columns;
}

/* The match command, or a dtype that is only for matching, implies --metric match. */
static bool resolve_match(struct options *options, const struct command_line *line)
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
    static const char *const for_points[] = {"--box", "--skip-invalid", "--tree"};
    for (size_t i = 0; i < sizeof for_points / sizeof *for_points; i++) {
        if (is_given(line, for_points[i]))
            return COMPLAIN("%s does not go with --metric match", for_points[i]);
    }
    options->metric = KNND_MATCH;
    options->dtype = has_dtype ? options->dtype : KNND_I64;
    return true;
}

/* Lists the options of an exclusive set that were given, and returns how many. */
static size_t find_given(const struct command_line *line, size_t set,
                         const char *given[MAX_EXCLUSIVE])
{
    size_t count = 0;
    for (size_t i = 0; i < MAX_EXCLUSIVE && exclusive[set][i] != NULL; i++) {
        if (is_given(line, exclusive[set][i]))
            given[count++] = exclusive[set][i];
    }
    return count;
}

static bool check_exclusive(const struct options *options, const struct command_line *line)
{
    const char *given[MAX_EXCLUSIVE], *question = missing_questions[options->command];
    if (question == NULL)
        return true;
    for (size_t set = 0; set < sizeof exclusive / sizeof *exclusive; set++) {
        if (find_given(line, set, given) > 1)
            return COMPLAIN("%s does not go with %s", given[0], given[1]);
    }
    return find_given(line, QUESTIONS, given) > 0 || COMPLAIN("say %s", question);
}

static bool resolve_edges(struct options *options)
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

/* The question asks for no more than will be written. */
static void resolve_question(struct options *options)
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

/* ---- Which values go together ---- */

bool question_check_signs(const struct question *question, knnd_metric metric)
{
    bool has_edges = question->kind == PAIRS;
    double least = has_edges ? question->edges.values[0] : question->reach;
    const char *what = has_edges ? "an edge" : question->k > 0 ? "--max-distance" : "-r";
    return least >= 0 || metric == KNND_DOT ||
           COMPLAIN("%s is %g, but %s distances are 0 or more", what, least,
                    knnd_metric_name(metric));
}

static bool check_metric(const struct options *options)
{
    knnd_metric metric = options->metric;
    bool can_wrap = metric != KNND_COSINE && metric != KNND_SPHERE && metric != KNND_DOT;
    if (options->box.count > 0 && !can_wrap)
        return COMPLAIN("--box does not go with --metric %s", knnd_metric_name(metric));
    if (metric == KNND_SPHERE && options->dtype == KNND_F32)
        return COMPLAIN("--metric sphere works in float64, so it does not go with --dtype f32");
    if (!options->private_daemon || options->command == HISTOGRAM)
        return true;
    if (metric != KNND_SPHERE && options->question.unit != KNND_DEFAULT_UNIT)
        return COMPLAIN("--unit needs --metric sphere");
    return question_check_signs(&options->question, metric);
}

static bool check_comments(const struct hints *hints, const char *prefix)
{
    return !hints->comments || !hints->no_comments ||
           COMPLAIN("%scomments does not go with %sno-comments", prefix, prefix);
}

static bool check_self_join(const struct options *options)
{
    const char *column_option = options->radius_column != NULL ? "--radius-column"
                                : options->keep != NULL        ? "--keep"
                                                               : NULL;
    if (options->private_daemon)
        return column_option == NULL || !is_stream(options->points) ||
               COMPLAIN("--self with %s reads the points twice, so they must be in a regular file",
                        column_option);
    const char *unused = options->hints.columns != NULL     ? "--columns"
                         : hints_are_given(&options->hints) ? "options about one"
                         : options->id_column != NULL       ? "--id-column"
                         : options->skip_invalid            ? "--skip-invalid"
                                                            : column_option;
    return unused == NULL || COMPLAIN("--self reads no file, so it has no use for %s", unused);
}

static bool check_inputs(const struct options *options)
{
    const char *inputs[] = {options->file, options->private_daemon ? options->points : NULL,
                            options->verify};
    int standard = 0;
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        standard += inputs[i] != NULL && strcmp(inputs[i], "-") == 0;
    return standard <= 1 || COMPLAIN("only one file can be standard input");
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

static bool check_values(const struct options *options)
{
    if (options->servers.count > 1 && !(FOR(options->command) & REPLICA_COMMANDS))
        return COMPLAIN("only load, info and drop take more than one --server; to ask replicas, "
                        "give the address of their proxy");
    if (options->access.no_tls && access_asks_for_tls(&options->access))
        return COMPLAIN("--no-tls does not go with the other options for TLS");
    return check_metric(options) && check_comments(&options->hints, "--") &&
           check_comments(&options->points_hints, "--points-") &&
           (!options->self || check_self_join(options)) && check_inputs(options) &&
           check_outputs(options) && check_csv_name(options) &&
           check_array_name("--out-ids", options->out_ids) &&
           check_array_name("--out-distances", options->out_distances);
}

bool options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){.command = NO_COMMAND,
                                .retry = NAN,
                                .question.reach = INFINITY,
                                .connections = 1,
                                .request_size = 1,
                                .seconds = 5};
    struct command_line line = {0};
    read_words(options, &line, argc, argv);
    if (options->help && (options->command != NO_COMMAND || line.operand_count == 0))
        return true;
    if (*line.error != '\0')
        return COMPLAIN("%s", line.error);
    if (options->version)
        return true;
    options->has_metric = is_given(&line, "--metric");
    if (!check_options(options, &line) || !take_operands(options, &line) ||
        !check_exclusive(options, &line) || !resolve_edges(options) ||
        !resolve_match(options, &line))
        return false;
    resolve_hints(options);
    resolve_question(options);
    return check_values(options);
}
