/* knn's command line: option_table.c lists the commands and options, and options.c parses them and
 * checks that they go together. */
#ifndef CLIENT_CLI_OPTIONS_H
#define CLIENT_CLI_OPTIONS_H

#include "client/cli/values.h"
#include "client/common/access.h"
#include "client/formats/table.h"

enum command {
    LOAD,
    LIST,
    INFO,
    DROP,
    STATS,
    QUERY,
    RADIUS,
    PAIR_COUNTS,
    HISTOGRAM,
    MATCH,
    BENCH,
    COMMANDS,
    NO_COMMAND = COMMANDS,
};

/* Sets of commands, as bits. */
#define FOR(command) (1U << (command))
#define QUERY_COMMANDS (FOR(QUERY) | FOR(RADIUS) | FOR(PAIR_COUNTS))
#define INDEX_COMMANDS (QUERY_COMMANDS | FOR(HISTOGRAM) | FOR(MATCH) | FOR(BENCH))
#define REPLICA_COMMANDS (FOR(LOAD) | FOR(INFO) | FOR(DROP)) /* may have several servers */
/* These bits stand for commands that are given --points, and for bench given --verify. */
#define WITH_POINTS(commands) ((commands) << 16)
#define WITH_VERIFY (1U << 15)
_Static_assert(FOR(NO_COMMAND) < WITH_VERIFY, "the sets need more bits");

#define MAX_OPTIONS 128

enum question_kind {
    NEAREST,
    KTH,
    LISTS, /* within a radius; these come through a receiver, and take no room */
    COUNTS,
    PAIRS,
    MATCHES,
};

/* What a command asks about each query. */
struct question {
    enum question_kind kind;
    uint32_t k;
    double reach;       /* the radius, or with k the maximum distance */
    struct edges edges; /* borrowed */
    knnd_unit unit;
    bool with_ids, with_distances; /* of each neighbour */
    bool row_numbers;

    /* For matches. */
    struct column_values tolerances, weights;
    uint32_t candidates;
};

struct options {
    enum command command;
    bool help, version, json;
    struct addresses servers; /* with none, each[0] is NULL: the library's default */
    struct access access;
    double timeout;
    double retry; /* NaN for the library's default */

    const char *name; /* of the index */
    const char *file;
    struct hints hints;
    const char *id_column, *radius_column, *keep;

    /* The index's points, for `load`, or for a private daemon. */
    const char *points;
    struct hints points_hints;
    bool private_daemon;
    knnd_metric metric;
    bool has_metric; /* --metric was given */
    struct periods box;
    knnd_dtype dtype;
    bool skip_invalid, ignore_case, tree;
    uint32_t gram;

    struct question question;
    /* The options from which the rest of the question is derived. */
    struct bins bins;
    bool self, log, kth, count, ids_only;
    const char *output, *out_ids, *out_distances;

    uint32_t connections, request_size;
    double seconds, rate;
    const char *verify;
    bool shared_memory;
};

extern const struct program knn_program;

/* The options borrow argv. Free their bins even on failure, which is reported. */
bool options_parse(struct options *options, int argc, char **argv);

/* Reports a negative radius, maximum distance or edge, unless the metric has such distances. */
bool question_check_signs(const struct question *question, knnd_metric metric);

void options_print_help(void);
void options_print_command_help(enum command command);

#endif
