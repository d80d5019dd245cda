/* The types of knn's option values that base/options.h lacks, and the structs that hold them. */
#ifndef CLIENT_CLI_VALUES_H
#define CLIENT_CLI_VALUES_H

#include "base/options.h"
#include "client/include/knnd.h"

#define MAX_COLUMNS 4096
#define MAX_SERVERS 256

#define FORMAT_NAMES "csv, xyz, fvecs, ivecs, bvecs, fbin, ibin, u8bin or i8bin"
#define DELIMITER_NAMES "comma, semicolon, tab, space, or a mark such as |"

struct addresses {
    size_t count;
    const char *each[MAX_SERVERS];
};

struct periods {
    size_t count;
    double values[MAX_COLUMNS];
};

/* One value for all columns, or one for each. */
struct column_values {
    size_t count;
    uint64_t values[MAX_COLUMNS];
};

struct edges {
    size_t count;
    double *values; /* to free() */
};

/* LOW:HIGH:N. */
struct bin_range {
    double low, high;
    uint32_t bins;
};

/* One --edges, or one --bins. */
struct binning {
    const char *option, *text;
    struct bin_range range; /* of --bins */
    bool follows_data;      /* --bins gave only N, so the data decide the range */
    struct edges edges;     /* for --bins, set by bin_range_divide() */
};

/* One --where: [low, high) of the column whose name starts the text. */
struct where_range {
    const char *text;
    size_t name_length;
    double low, high;
};

/* Every --edges, --bins, --where and --column, in order. Zeroed is none. */
struct bins {
    struct binning *binnings;
    struct where_range *wheres;
    const char **columns; /* each a list */
    size_t binning_count, where_count, column_count;
};

extern const struct option_type address_value;                         /* struct addresses */
extern const struct option_type distance_value;                        /* double, of any sign */
extern const struct option_type rate_value, timeout_value;             /* double */
extern const struct option_type dtype_value, metric_value, unit_value; /* libknnd's enums */
extern const struct option_type format_value, encoding_value;          /* const char * */
extern const struct option_type delimiter_value, decimal_value;        /* char */
extern const struct option_type lines_value;                           /* struct line_ranges */
extern const struct option_type box_value;                             /* struct periods */
extern const struct option_type tolerances_value, weights_value;       /* struct column_values */
extern const struct option_type edges_value, bins_value, where_value,
    column_value; /* struct bins */

/* The unit's name, as --unit takes it. */
const char *unit_name(knnd_unit unit);

bool edges_ascend(const struct edges *edges);
void bins_free(struct bins *bins);

#endif
