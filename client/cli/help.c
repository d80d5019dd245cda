#include "client/cli/help.h"

#include <stdio.h>
#include <string.h>

#define WIDTH 80
#define TEXT_COLUMN 25

static const struct {
    const char *operands, *summary;
} usages[COMMANDS] = {
    [LOAD] = {" NAME FILE", "Make an index of the points, replacing any of that name"},
    [LIST] = {"", "List the indexes"},
    [INFO] = {" NAME", "Describe an index"},
    [DROP] = {" NAME", "Remove an index"},
    [STATS] = {"", "Print the server's counters"},
    [QUERY] = {" NAME FILE -k K", "Print each row's K nearest as query,rank,id,distance"},
    [RADIUS] = {" NAME FILE -r R", "Print all within R of a row as query,rank,id,distance"},
    [PAIR_COUNTS] = {" NAME FILE", "Count pairs by distance, and print low,high,count"},
    [HISTOGRAM] = {" NAME", "Count points by value, and print column,low,high,count"},
    [MATCH] = {" NAME FILE -k K", "Print each row's K best matches as query,rank,id,score and, for "
                                  "text, the edit distance and whether it is exact"},
    [BENCH] = {" NAME FILE", "Measure the server's rate and latency, for one of -k K, -r R, -r R "
                             "--count, --edges or --bins"},
};

/* An entry is shown to the commands that take the option that starts its label. */
struct entry {
    const char *label, *text;
    unsigned only; /* if not 0, to these alone, since the option means something else to others */
};

/* Ordered so that entries with the same commands are together. */
static const struct entry of_commands[] = {
    {"-k K", "how many to find for each row", 0},
    {"--max-distance R", "leave out neighbours further than R", 0},
    {"--kth", "print only the Kth's distance, as query,distance", 0},
    {"--out-ids FILE, --out-distances FILE", "write queries x K .npy arrays in place of the CSV",
     0},
    {"-r R", "how far to look", 0},
    {"--count", "give only how many there are, as query,count", 0},
    {"--radius-column C", "in place of -r: a radius for each row", 0},
    {"--edges E0,E1,...", "the bins' edges; a bin holds its low one", 0},
    {"--bins LOW:HIGH:N", "or N even bins", 0},
    {"--log", "make those even in the logarithm", 0},
    {"--bins N", "from the least value to the greatest (default: 20)", FOR(HISTOGRAM)},
    {"--column A,B,...",
     "names, or numbers from 0 (default: all); give --edges or --bins once for all, or once for "
     "each",
     0},
    {"--where C=LOW:HIGH", "only the points in this range; repeat it for a box", 0},
    {"--tolerance T[,T...]", "a value within T matches too (default: 0)", 0},
    {"--weights W[,W...]", "what each column scores, up to 65536 (default: 1)", 0},
    {"--candidates N", "of text, to rank by distance (default: 8 K, or 128)", 0},
    {"--ignore-case", "fail unless the index ignores letter case", FOR(MATCH)},
    {"--connections N", "each with one request at a time (default: 1)", 0},
    {"--request-size N", "queries in a request (default: 1)", 0},
    {"--rate R", "send R requests a second in all, answered or not", 0},
    {"--seconds S", "how long to measure (default: 5)", 0},
    {"--verify FILE", "the index's points, to check answers by a plain scan", 0},
    {"--self", "in place of FILE: ask of each point, leaving itself out", 0},
    {"--skip-invalid", "give a query with NaN or a value out of range no neighbours", ANSWERERS},
    {"--unit U", "of distances on a sphere: deg, arcmin, arcsec, km, m", 0},
    {"--ids-only", "give neighbours without their distances", 0},
    {"--row-numbers", "give neighbours by row, even if the index has labels", 0},
    {"--keep A,B,...", "copy these columns of FILE to each line", 0},
    {"-o, --output FILE", "write the CSV to a file; .tsv gets tabs, and .gz gzip", 0},
    {"--json", "print JSON", 0},
    {"--points FILE",
     "in place of NAME: load these points into a daemon that lives for this command", 0},
    {0},
};

static const struct entry of_indexes[] = {
    {"--metric M",
     "euclidean (default), manhattan, chebyshev, cosine; sphere, of longitude and latitude; or "
     "match, of integers such as categories and hashes",
     0},
    {"--dtype D",
     "f32 (default for a float32 or float16 file) or f64; to match, i64, or for lines or the cells "
     "of --columns, tokens (by their words) or text (by their spelling)",
     0},
    {"--gram N", "characters in an n-gram of text (default: 2)", 0},
    {"--ignore-case", "match tokens or text in any letter case", 0},
    {"--box L[,L...]", "wrap all axes, or each, at L; 0 or inf does not wrap", 0},
    {"--skip-invalid", "leave out points with NaN or a value out of range", 0},
    {0},
};

static const struct entry of_files[] = {
    {"--columns A,B,...",
     "names, numbers from 0, or all (default: those that the index names, the table's position, or "
     "all numbers but ids)",
     0},
    {"--id-column C", "no coordinate; of points, integers to return as ids in place of row numbers",
     0},
    {"--column-units U[,U...]", "the coordinates' units, in place of the file's; or none", 0},
    {"--allow-rounding", "take integers that float64 can only round", 0},
    {"--format F",
     "for a file whose name and content do not tell: csv, xyz, fvecs, ivecs, bvecs, fbin, ibin, "
     "u8bin or i8bin",
     0},
    {"--hdu NAME|NUMBER", "which table of a FITS file (default: the first)", 0},
    {0},
};

static const struct entry of_text[] = {
    {"--encoding NAME", "as iconv names it, such as cp1252 (default: UTF-8)", 0},
    {"--header, --no-header", "whether a line of names stands above the rows", 0},
    {"--delimiter D", "comma, semicolon, tab, space, or a mark such as |", 0},
    {"--decimal point|comma", "the decimal mark; thousands may then be grouped", 0},
    {"--ignore-lines LIST", "lines to pass over, from 1, as in 1-3,7", 0},
    {"--comments, --no-comments", "whether a line that starts with # or // is a comment", 0},
    {"--no-quotes", "take quotes as ordinary text", 0},
    {"--count-empty-rows", "take a row of empty cells as missing values, with an id", 0},
    {0},
};

static const struct entry of_points[] = {
    {"--points-columns, --points-column-units, --points-allow-rounding, --points-format, "
     "--points-hdu, --points-encoding, --points-header, --points-no-header, --points-delimiter, "
     "--points-decimal, --points-ignore-lines, --points-comments, --points-no-comments, "
     "--points-no-quotes, --points-count-empty-rows",
     NULL, 0},
    {0},
};

static const struct entry of_all[] = {
    {"--server ADDRESS",
     "HOST:PORT or unix:PATH (default: 127.0.0.1:7411); repeat it to load, drop or compare (by "
     "info) several replicas",
     0},
    {"--token-file FILE", "send the file's first token; beyond loopback, by TLS", 0},
    {"--tls", "speak TLS, and trust the system's authorities", 0},
    {"--tls-ca FILE", "speak TLS, and trust only these authorities", 0},
    {"--tls-certificate FILE, --tls-key FILE", "for a server that demands a client certificate", 0},
    {"--tls-name NAME", "verify this name, in place of the address's host", 0},
    {"--no-tls", "never speak TLS, and so send any token in the clear", 0},
    {"--timeout SECONDS", "limit each request (default: 0, no limit)", 0},
    {"--retry-time SECONDS",
     "keep trying this long after a lost connection or a busy server (default: 8; 0 does not, and "
     "nor does bench)",
     0},
    {"-h, --help", "print this; with a command, only what it takes", 0},
    {"--version", "print the version", 0},
    {0},
};

/* ---- Layout ---- */

/* Prints words from that column on, and wraps them to `indent`. Returns the column after them. */
static int print_words(const char *text, int column, int indent)
{
    for (int length; *text != '\0'; text += length + (text[length] == ' ')) {
        length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > WIDTH) {
            putchar('\n');
            column = 0;
        }
        int gap = column < indent ? indent - column : column > 0;
        column += printf("%*s%.*s", gap, "", length, text);
    }
    return column;
}

static void print_entry(const char *label, const char *text)
{
    int column = print_words(label, 0, 2);
    if (text != NULL && column + 2 > TEXT_COLUMN) {
        putchar('\n');
        column = 0;
    }
    if (text != NULL)
        print_words(text, column, TEXT_COLUMN);
    putchar('\n');
}

/* ---- Options ---- */

static unsigned takers_of(const struct entry *entry)
{
    return entry->only != 0 ? entry->only
                            : options_takers(entry->label, strcspn(entry->label, " ,"));
}

static bool is_shown(const struct entry *entry, enum command command)
{
    return command == NO_COMMAND || takers_of(entry) & (FOR(command) | WITH_POINTS(FOR(command)));
}

static void print_section(const char *title, const struct entry *entries, enum command command)
{
    for (const struct entry *entry = entries; entry->label != NULL; entry++) {
        if (!is_shown(entry, command))
            continue;
        if (title != NULL)
            printf("\n%s\n", title);
        title = NULL;
        print_entry(entry->label, entry->text);
    }
}

static void print_takers(unsigned takers)
{
    fputs("For", stdout);
    for (enum command command = 0; command < COMMANDS; command++) {
        if (!(takers & FOR(command)))
            continue;
        takers &= ~FOR(command);
        int left = __builtin_popcount(takers);
        printf(" %s%s", command_name(command), left > 1 ? "," : left == 1 ? " and" : ":\n");
    }
}

static void print_by_takers(const struct entry *entries)
{
    for (const struct entry *entry = entries; entry->label != NULL; entry++) {
        if (entry == entries || takers_of(entry) != takers_of(entry - 1))
            print_takers(takers_of(entry));
        print_entry(entry->label, entry->text);
    }
}

static void print_labels(const struct entry *entries, enum command command)
{
    int column = 0;
    for (const struct entry *entry = entries; entry->label != NULL; entry++) {
        if (!is_shown(entry, command))
            continue;
        if (column > 0)
            column += printf(",");
        /* A label stays on one line, with its comma. */
        if (column + (int)strlen(entry->label) + 2 > WIDTH) {
            putchar('\n');
            column = 0;
        }
        column = print_words(entry->label, column, 2);
    }
    putchar('\n');
}

static void print_loading(enum command command)
{
    print_section(command == LOAD         ? "For the index:"
                  : command == NO_COMMAND ? "For the index of load or of --points:"
                                          : "For the index of --points:",
                  of_indexes, command);
    print_section("A FILE is CSV, TSV, XYZ, .npy, FITS, LAS, PLY, fvecs or fbin, and may be in\n"
                  "gzip. - is standard input.",
                  of_files, command);
    print_section("For text, where knn cannot tell or gets it wrong:", of_text, command);
    print_section("A second file, of the index's points, shares only --columns, and has its own:",
                  of_points, command);
}

/* ---- Pages ---- */

static void print_everything(void)
{
    puts("Usage: knn COMMAND [OPTION...]\n"
         "Find exact nearest neighbours with a knnd server.\n"
         "knn COMMAND --help shows that command alone.\n");
    for (enum command command = 0; command < COMMANDS; command++) {
        char label[WIDTH];
        snprintf(label, sizeof label, "%s%s", command_name(command), usages[command].operands);
        print_entry(label, usages[command].summary);
    }
    putchar('\n');
    print_by_takers(of_commands);
    print_loading(NO_COMMAND);
    print_section("For every command:", of_all, NO_COMMAND);
    puts("$KNND_SERVER, $KNND_TOKEN_FILE, $KNND_TLS (1 or 0), $KNND_TLS_CA, $KNND_TLS_KEY,\n"
         "$KNND_TLS_CERTIFICATE and $KNND_TLS_NAME stand in for options not given.\n"
         "\n"
         "The exit status is 1 if the data or the server refuses, and 2 for a bad option.");
}

static void print_command(enum command command)
{
    printf("Usage: knn %s%s [OPTION...]\n", command_name(command), usages[command].operands);
    print_words(usages[command].summary, 0, 0);
    puts(".");
    print_section("Options:", of_commands, command);
    print_loading(command);
    puts("\nCommon options, which knn --help explains:");
    print_labels(of_all, command);
}

void help_print(enum command command)
{
    if (command == NO_COMMAND)
        print_everything();
    else
        print_command(command);
}
