/* The kinds of query, as a front sees them: for each, the handler that answers it, the spec that
 * the handler takes, and the result that it writes to the sink. docs/protocol.md has the meaning of
 * their fields.
 *
 * Results come in order, in pieces. A result's arrays are empty unless the spec asked for them. */
#ifndef DAEMON_CORE_QUERIES_QUERY_H
#define DAEMON_CORE_QUERIES_QUERY_H

#include "daemon/core/spec.h"

struct query {
    const char *index_name;
    struct owner_id owner;
    uint64_t generation; /* that must answer, or 0 for any */
    const struct query_handler *handler;
    const void *spec;      /* of the type that the handler names */
    struct region *region; /* if the spec or the sink's room lies in one: the search retains it */
};

/* ---- Queries that are points ---- */

/* The numbers of both enums are public. */
enum unit {
    UNIT_UNSPECIFIED,
    UNIT_DEGREES,
    UNIT_ARCMINUTES,
    UNIT_ARCSECONDS,
    UNIT_KILOMETRES,
    UNIT_METRES,
};

enum detail {
    DETAIL_FULL,
    DETAIL_IDS,
    DETAIL_COUNTS,
    DETAIL_KTH,
};

/* The first member of the spec of each such query. */
struct point_spec {
    /* The points are the index's own rows from `first_row`, */
    bool is_self_join;
    uint32_t own_rows;
    /* or else these. */
    struct bytes coordinates;
    struct region *region; /* that they lie in, where the client may yet change them; or NULL */
    enum dtype dtype;
    uint32_t dimensions;

    uint64_t first_row;
    bool skip_invalid;
    enum unit unit;
    bool has_max_distance;
    double max_distance;
    enum detail detail;
    bool with_keys, row_numbers;
};

/* The k nearest points, and those within a radius, both give this. An array may lie in bytes that
 * were taken from the sink's room, and is then not copied. */
struct neighbours_result {
    uint64_t generation, first_row;
    enum dtype dtype;         /* of distances and keys */
    struct bytes counts, ids; /* uint32 */
    struct bytes labels;      /* int64, in place of `ids` */
    struct bytes keys;
    /* The distances are made on demand, so that they are written once, straight to the reply. */
    struct lazy_distances {
        size_t size;                           /* in bytes */
        const struct key_converter *converter; /* NULL if `keys` are the distances already */
        const void *keys;
    } distances;
    bool continued; /* the last query's list goes on in the next piece */
    bool streamed;
};

/* Writes a struct lazy_distances that has a converter. `to` need not be aligned. */
void distances_write(const void *lazy, void *to);

extern const struct query_handler knn_handler;

struct knn_spec {
    struct point_spec points;
    bool has_k; /* false for a query that asks nothing at all */
    uint32_t k;
};

extern const struct query_handler radius_handler;

struct radius_spec {
    struct point_spec points;
    bool has_radii;
    double radius;
    struct bytes radii; /* float64, one for each query */
};

extern const struct query_handler pair_handler;

struct pair_spec {
    struct point_spec points;
    struct bytes edges; /* float64 */
};

/* How many values fell in each of some bins, and on either side. */
struct bin_counts {
    struct bytes counts; /* uint64 */
    uint64_t below, above;
};

struct pair_result {
    uint64_t generation;
    struct bin_counts bins;
    bool streamed;
};

/* ---- Histograms of columns ---- */

extern const struct query_handler histogram_handler;

struct histogram_spec {
    size_t bins_count, range_count;
    const struct column_bins {
        uint32_t column;
        struct bytes edges; /* float64 */
    } * bins;
    const struct column_range {
        uint32_t column;
        double low, high;
    } * ranges;
};

struct histogram_result {
    uint64_t generation;
    size_t column_count; /* at most MAX_DIMENSIONS */
    const struct bin_counts *columns;
};

/* ---- Matches ---- */

extern const struct query_handler match_handler;

struct match_spec {
    uint32_t k, candidates;
    enum dtype dtype;
    struct bytes lengths; /* uint32 */
    struct bytes queries; /* struct match_item, or UTF-8 */
    uint64_t first_row;
    bool row_numbers;
};

struct match_result {
    uint64_t generation, first_row;
    struct bytes counts, ids, scores; /* uint32 */
    struct bytes labels;              /* int64, in place of `ids` */
    struct bytes distances;           /* uint32, for text */
    struct bytes exact;               /* bool, for text */
};

#endif
