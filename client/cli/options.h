/* knn's command line. */
#ifndef CLIENT_CLI_OPTIONS_H
#define CLIENT_CLI_OPTIONS_H

#include "client/cli/histogram.h"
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
#define ANSWERERS (FOR(QUERY) | FOR(RADIUS) | FOR(PAIR_COUNTS))
/* Those commands, but only when they are given --points. */
#define WITH_POINTS(commands) ((commands) << COMMANDS)

enum question_kind {
    NEAREST,
    KTH,
    LISTS, /* within a radius; these come through a receiver, and take no room */
    COUNTS,
    PAIRS,
    MATCHES,
};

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
    bool has_metric; /* it is no default */
    struct periods box;
    knnd_dtype dtype;
    bool skip_invalid, ignore_case;
    uint32_t gram;

    struct question question;
    struct bins bins; /* these settle the rest of the question */
    bool self, log, kth, count, ids_only;
    const char *output, *out_ids, *out_distances;

    uint32_t connections, request_size;
    double seconds, rate;
    const char *verify;
};

const char *command_name(enum command command);

/* The commands that take the option of that name. */
unsigned options_takers(const char *name, size_t length);

/* The options borrow argv. Failures are reported, and leave `command` set. Free them even then. */
bool options_parse(struct options *options, int argc, char **argv);
void options_free(struct options *options);

#endif
