/* knn's commands and options, and the pages of --help that list them. */
#include <stdio.h>
#include <string.h>

#include "client/cli/options.h"

#define COMMAND(id, name, operands, summary) \
    [id] = {name, operands, FOR(id) | WITH_POINTS(FOR(id)), summary}

static const struct command_spec commands[] = {
    COMMAND(LOAD, "load", "NAME FILE", "Make an index of the points, replacing any of that name"),
    COMMAND(LIST, "list", "", "List the indexes"),
    COMMAND(INFO, "info", "NAME", "Describe an index"),
    COMMAND(DROP, "drop", "NAME", "Remove an index"),
    COMMAND(STATS, "stats", "", "Print the server's counters"),
    COMMAND(QUERY, "query", "NAME FILE -k K",
            "Print each row's K nearest as query,rank,id,distance"),
    COMMAND(RADIUS, "radius", "NAME FILE -r R",
            "Print all within R of a row as query,rank,id,distance"),
    COMMAND(PAIR_COUNTS, "pairs", "NAME FILE", "Count pairs by distance, and print low,high,count"),
    COMMAND(HISTOGRAM, "histogram", "NAME",
            "Count points by value, and print column,low,high,count"),
    COMMAND(MATCH, "match", "NAME FILE -k K",
            "Print each row's K best matches as query,rank,id,score and, for text, the edit "
            "distance and whether it is exact"),
    COMMAND(BENCH, "bench", "NAME FILE",
            "Measure the server's rate and latency, for one of -k K, -r R, -r R --count, --edges "
            "or --bins"),
    COMMAND(NO_COMMAND, NULL, "", NULL),
};

#define ALL (FOR(NO_COMMAND + 1) - 1)
#define SEARCHES (QUERY_COMMANDS | FOR(BENCH))
#define LISTERS (SEARCHES & ~FOR(PAIR_COUNTS))
#define READERS (FOR(LOAD) | SEARCHES | FOR(MATCH) | WITH_POINTS(FOR(HISTOGRAM)))
#define BINNERS (FOR(PAIR_COUNTS) | FOR(HISTOGRAM) | FOR(BENCH))
#define WRITERS (QUERY_COMMANDS | FOR(HISTOGRAM) | FOR(MATCH))
#define LOADERS (FOR(LOAD) | WITH_POINTS(INDEX_COMMANDS))
#define POINT_LOADERS (FOR(LOAD) | WITH_POINTS(SEARCHES | FOR(HISTOGRAM)))
#define MATCH_LOADERS (FOR(LOAD) | WITH_POINTS(FOR(MATCH)))

#define AT(member) OPTION_FIELD(struct options, member)

/* clang-format off */

/* Each hint about a file makes two options: --NAME, and --points-NAME for the index's points. */
#define HINT(name, value_name, type, member, joins, ...) \
    {"--" name, value_name, type, AT(hints.member), READERS, __VA_ARGS__, .joins_next = (joins)},
#define POINTS_HINT(name, value_name, type, member, joins, ...) \
    {"--points-" name, NULL, type, AT(points_hints.member), \
     WITH_POINTS(INDEX_COMMANDS) | WITH_VERIFY, __VA_ARGS__, .joins_next = true},

#define COLUMN_HINTS(ROW) \
    ROW("columns", "A,B,...", &option_text, columns, false, \
        .help = "names, numbers from 0, or all (default: those that the index names, the table's " \
                "position, or all numbers but ids)")

#define FILE_HINTS(ROW) \
    ROW("column-units", "U[,U...]", &option_text, units, false, \
        .help = "the coordinates' units, in place of the file's; or none") \
    ROW("allow-rounding", NULL, &option_flag, allow_rounding, false, \
        .help = "take integers that float64 can only round") \
    ROW("format", "F", &format_value, format, false, \
        .help = "for a file whose name and content do not tell: " FORMAT_NAMES) \
    ROW("hdu", "NAME|NUMBER", &option_text, hdu, false, \
        .help = "which table of a FITS file (default: the first)")

#define TEXT_HINTS(ROW) \
    ROW("encoding", "NAME", &encoding_value, encoding, false, \
        .help = "as iconv names it, such as cp1252 (default: UTF-8)") \
    ROW("header", NULL, &option_constant, header, true, \
        .help = "a line of names stands above the rows", .constant = HEADER_PRESENT) \
    ROW("no-header", NULL, &option_constant, header, false, \
        .help = "whether a line of names stands above the rows", .constant = HEADER_ABSENT) \
    ROW("delimiter", "D", &delimiter_value, delimiter, false, \
        .help = DELIMITER_NAMES) \
    ROW("decimal", "point|comma", &decimal_value, decimal, false, \
        .help = "the decimal mark; thousands may then be grouped") \
    ROW("ignore-lines", "LIST", &lines_value, ignored, false, \
        .help = "lines to pass over, from 1, as in 1-3,7") \
    ROW("comments", NULL, &option_flag, comments, true, \
        .help = "a line that starts with # or // is a comment") \
    ROW("no-comments", NULL, &option_flag, no_comments, false, \
        .help = "whether a line that starts with # or // is a comment") \
    ROW("no-quotes", NULL, &option_flag, no_quotes, false, \
        .help = "take quotes as ordinary text") \
    ROW("count-empty-rows", NULL, &option_flag, count_empty_rows, false, \
        .help = "take a row of empty cells as missing values, with an id")

static const struct option_spec options[] = {
    /* Rows with the same commands stay together: knn --help gives each run of them a heading. */
    {.help = "Options:"},
    {"-k", "K", &option_count, AT(question.k), FOR(QUERY) | FOR(MATCH) | FOR(BENCH),
     "how many to find for each row"},
    {"--max-distance", "R", &distance_value, AT(question.reach), FOR(QUERY),
     "leave out neighbours further than R"},
    {"--kth", NULL, &option_flag, AT(kth), FOR(QUERY),
     "print only the Kth's distance, as query,distance"},
    {"--out-ids", "FILE", &option_text, AT(out_ids), FOR(QUERY),
     "write the ids as a .npy array", .joins_next = true},
    {"--out-distances", "FILE", &option_text, AT(out_distances), FOR(QUERY),
     "write queries x K .npy arrays in place of the CSV"},
    {"-r", "R", &distance_value, AT(question.reach), FOR(RADIUS) | FOR(BENCH),
     "how far to look; under dot, -0.8 finds inner products of 0.8 or more"},
    {"--count", NULL, &option_flag, AT(count), FOR(RADIUS) | FOR(BENCH),
     "give only how many there are, as query,count"},
    {"--radius-column", "C", &option_text, AT(radius_column), FOR(RADIUS),
     "in place of -r: a radius for each row"},
    {"--edges", "E0,E1,...", &edges_value, AT(bins), BINNERS,
     "the bins' edges; a bin holds its low one", .repeats = FOR(HISTOGRAM)},
    {"--bins", "LOW:HIGH:N", &bins_value, AT(bins), BINNERS,
     "or N even bins", .repeats = FOR(HISTOGRAM)},
    {"--log", NULL, &option_flag, AT(log), BINNERS, "make those even in the logarithm"},
    {"--bins", "N", .commands = FOR(HISTOGRAM),
     "from the least value to the greatest (default: 20)"},
    {"--column", "A,B,...", &column_value, AT(bins), FOR(HISTOGRAM),
     "names, or numbers from 0 (default: all); give --edges or --bins once for all, or once for "
     "each", .repeats = FOR(HISTOGRAM)},
    {"--where", "C=LOW:HIGH", &where_value, AT(bins), FOR(HISTOGRAM),
     "only the points in this range; repeat it for a box", .repeats = FOR(HISTOGRAM)},
    {"--tolerance", "T[,T...]", &tolerances_value, AT(question.tolerances), FOR(MATCH),
     "a value within T matches too (default: 0)"},
    {"--weights", "W[,W...]", &weights_value, AT(question.weights), FOR(MATCH),
     "what each column scores, up to 65536 (default: 1)"},
    {"--candidates", "N", &option_count, AT(question.candidates), FOR(MATCH),
     "of text, to rank by distance (default: 8 K, or 128)"},
    {"--ignore-case", NULL, &option_flag, AT(ignore_case), FOR(MATCH),
     "fail unless the index ignores letter case"},
    {"--connections", "N", &option_count, AT(connections), FOR(BENCH),
     "each with one request at a time (default: 1)"},
    {"--request-size", "N", &option_count, AT(request_size), FOR(BENCH),
     "queries in a request (default: 1)"},
    {"--rate", "R", &rate_value, AT(rate), FOR(BENCH),
     "send R requests a second in all, answered or not"},
    {"--seconds", "S", &option_seconds, AT(seconds), FOR(BENCH),
     "how long to measure (default: 5)"},
    {"--verify", "FILE", &option_text, AT(verify), FOR(BENCH),
     "the index's points, to check answers by a plain scan"},
    {"--shared-memory", NULL, &option_flag, AT(shared_memory), FOR(BENCH),
     "let large requests bypass the socket, as others do"},
    {"--self", NULL, &option_flag, AT(self), QUERY_COMMANDS,
     "in place of FILE: ask of each point, leaving itself out"},
    {"--skip-invalid", NULL, &option_flag, AT(skip_invalid), QUERY_COMMANDS,
     "give a query with NaN or a value out of range no neighbours"},
    {"--unit", "U", &unit_value, AT(question.unit), SEARCHES,
     "of distances on a sphere: deg, arcmin, arcsec, km, m"},
    {"--ids-only", NULL, &option_flag, AT(ids_only), LISTERS,
     "give neighbours without their distances"},
    {"--row-numbers", NULL, &option_flag, AT(question.row_numbers), LISTERS | FOR(MATCH),
     "give neighbours by row, even if the index has labels"},
    {"--keep", "A,B,...", &option_text, AT(keep), FOR(QUERY) | FOR(RADIUS) | FOR(MATCH),
     "copy these columns of FILE to each line"},
    {"--output", "FILE", &option_text, AT(output), WRITERS,
     "write the CSV to a file; .tsv gets tabs, and .gz gzip", .letter = "-o"},
    {"--json", NULL, &option_flag, AT(json), ALL & ~WRITERS & ~FOR(NO_COMMAND), "print JSON"},
    {"--points", "FILE", &option_text, AT(points), INDEX_COMMANDS,
     "in place of NAME: load these points into a daemon that lives for this command"},

    {.help = "For the index of load or of --points:"},
    {"--metric", "M", &metric_value, AT(metric), LOADERS,
     "euclidean (default), manhattan, chebyshev, cosine; dot, whose distance is minus the inner "
     "product; sphere, of longitude and latitude; or match, of integers such as categories and "
     "hashes"},
    {"--dtype", "D", &dtype_value, AT(dtype), LOADERS,
     "f32 (default for a float32 or float16 file) or f64; to match, i64, or for lines or the cells "
     "of --columns, tokens (by their words) or text (by their spelling)"},
    {"--gram", "N", &option_count, AT(gram), MATCH_LOADERS,
     "characters in an n-gram of text (default: 2)"},
    {"--ignore-case", .commands = MATCH_LOADERS, "match tokens or text in any letter case"},
    {"--box", "L[,L...]", &box_value, AT(box), POINT_LOADERS,
     "wrap all axes, or each, at L; 0 or inf does not wrap"},
    {"--skip-invalid", .commands = POINT_LOADERS,
     "leave out points with NaN or a value out of range"},
    {"--tree", NULL, &option_flag, AT(tree), POINT_LOADERS,
     "never scan: faster if queries lie almost on points"},

    {.help = "A FILE is CSV, TSV, XYZ, .npy, FITS, LAS, PLY, fvecs or fbin, and may be in\n"
             "gzip. - is standard input."},
    COLUMN_HINTS(HINT)
    {"--id-column", "C", &option_text, AT(id_column), READERS,
     "no coordinate; of points, integers to return as ids in place of row numbers"},
    FILE_HINTS(HINT)

    {.help = "For text, where knn cannot tell or gets it wrong:"},
    TEXT_HINTS(HINT)

    {.help = "A second file, of the index's points, shares only --columns, and has its own:"},
    COLUMN_HINTS(POINTS_HINT)
    FILE_HINTS(POINTS_HINT)
    TEXT_HINTS(POINTS_HINT)

    {.help = "For every command:"},
    {"--server", "ADDRESS", &address_value, AT(servers), ALL,
     "HOST:PORT or unix:PATH (default: 127.0.0.1:7411); repeat it to load, drop or compare (by "
     "info) several replicas", .repeats = REPLICA_COMMANDS | FOR(NO_COMMAND)},
    {"--token-file", "FILE", &option_text, AT(access.token_file), ALL,
     "send the file's first token; beyond loopback, by TLS"},
    {"--tls", NULL, &option_flag, AT(access.tls), ALL,
     "speak TLS, and trust the system's authorities"},
    {"--tls-ca", "FILE", &option_text, AT(access.tls_ca), ALL,
     "speak TLS, and trust only these authorities"},
    {"--tls-certificate", "FILE", &option_text, AT(access.tls_certificate), ALL,
     "present this certificate", .joins_next = true},
    {"--tls-key", "FILE", &option_text, AT(access.tls_key), ALL,
     "for a server that demands a client certificate"},
    {"--tls-name", "NAME", &option_text, AT(access.tls_name), ALL,
     "verify this name, in place of the address's host"},
    {"--no-tls", NULL, &option_flag, AT(access.no_tls), ALL,
     "never speak TLS, and so send any token in the clear"},
    {"--timeout", "SECONDS", &timeout_value, AT(timeout), ALL,
     "limit each request (default: 0, no limit)"},
    {"--retry-time", "SECONDS", &timeout_value, AT(retry), ALL & ~FOR(BENCH),
     "keep trying this long after a lost connection or a busy server (default: 8; 0 does not, and "
     "nor does bench)"},
    {"--help", NULL, &option_flag, AT(help), ALL,
     "print this; with a command, only what it takes", .letter = "-h"},
    {"--version", NULL, &option_flag, AT(version), ALL, "print the version"},
    {0},
};

/* clang-format on */

_Static_assert(sizeof options / sizeof *options <= MAX_OPTIONS, "raise MAX_OPTIONS");

const struct program knn_program = {.name = "knn",
                                    .options = options,
                                    .commands = commands,
                                    .text_column = 25,
                                    .width = 80,
                                    .gap = 2};

/* ---- Help ---- */

/* Prints "query NAME FILE -k K" into the label. */
static const char *usage_of(enum command command, char label[HELP_LABEL_SIZE])
{
    const char *operands = commands[command].operands;
    snprintf(label, HELP_LABEL_SIZE, "%s%s%s", commands[command].name, *operands != '\0' ? " " : "",
             operands);
    return label;
}

/* Prints a heading such as "For query, match and bench:". */
static void print_commands(unsigned set)
{
    fputs("For", stdout);
    for (enum command command = 0; command < COMMANDS; command++) {
        if (!(set & FOR(command)))
            continue;
        set &= ~FOR(command);
        int left = __builtin_popcount(set);
        printf(" %s%s", commands[command].name, left > 1 ? "," : left == 1 ? " and" : ":\n");
    }
}

/* Prints a section with a heading for each set of commands. Returns the next section. */
static const struct option_spec *print_by_commands(const struct option_spec *heading)
{
    const struct option_spec *row = heading + 1;
    for (char label[HELP_LABEL_SIZE]; row->name != NULL; row++) {
        if (row->commands != row[-1].commands)
            print_commands(row->commands);
        row = help_label(&knn_program, row, label);
        help_print_entry(&knn_program, label, row->help);
    }
    return row;
}

/* Prints a section's labels alone, as one list. */
static void print_labels(const struct option_spec *heading, unsigned mask)
{
    int column = 0;
    for (const struct option_spec *row = heading + 1; row->name != NULL; row++) {
        char label[HELP_LABEL_SIZE];
        row = help_label(&knn_program, row, label);
        if (!option_applies(row, mask))
            continue;
        if (column > 0)
            column += printf(",");
        /* A label stays on one line, with its comma. */
        if (column + (int)strlen(label) + 2 > knn_program.width) {
            putchar('\n');
            column = 0;
        }
        column = help_print_words(&knn_program, label, column, 2);
    }
    putchar('\n');
}

/* Prints the sections from `heading` up to that of the common options, which it returns. */
static const struct option_spec *print_up_to_common(const struct option_spec *heading,
                                                    unsigned mask)
{
    while (heading[1].commands != ALL)
        heading = help_print_section(&knn_program, heading, heading->help, mask);
    return heading;
}

void options_print_help(void)
{
    puts("Usage: knn COMMAND [OPTION...]\n"
         "Find exact nearest neighbours with a knnd server.\n"
         "knn COMMAND --help shows that command alone.\n");
    char label[HELP_LABEL_SIZE];
    for (enum command command = 0; command < COMMANDS; command++)
        help_print_entry(&knn_program, usage_of(command, label), commands[command].summary);
    putchar('\n');
    const struct option_spec *common =
        print_up_to_common(print_by_commands(options), EVERY_COMMAND);
    help_print_section(&knn_program, common, common->help, EVERY_COMMAND);
    puts("$KNND_SERVER, $KNND_TOKEN_FILE, $KNND_TLS (1 or 0), $KNND_TLS_CA, $KNND_TLS_KEY,\n"
         "$KNND_TLS_CERTIFICATE and $KNND_TLS_NAME stand in for options not given.\n"
         "$KNND_SHARED_MEMORY=0 keeps to the socket of a server on this host.\n"
         "\n"
         "The exit status is 1 if the data or the server refuses, and 2 for a bad option.");
}

void options_print_command_help(enum command command)
{
    unsigned mask = commands[command].mask;
    char label[HELP_LABEL_SIZE];
    printf("Usage: knn %s [OPTION...]\n", usage_of(command, label));
    help_print_words(&knn_program, commands[command].summary, 0, 0);
    puts(".");
    const struct option_spec *next = help_print_section(&knn_program, options, options->help, mask);
    next =
        help_print_section(&knn_program, next,
                           command == LOAD ? "For the index:" : "For the index of --points:", mask);
    next = print_up_to_common(next, mask);
    puts("\nCommon options, which knn --help explains:");
    print_labels(next, mask);
}
