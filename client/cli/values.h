/* The values of knn's options. */
#ifndef CLIENT_CLI_VALUES_H
#define CLIENT_CLI_VALUES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "client/include/knnd.h"

#define MAX_COLUMNS 1024
#define MAX_SERVERS 256

struct addresses {
    size_t count;
    const char *each[MAX_SERVERS];
};

struct periods {
    size_t count;
    double values[MAX_COLUMNS];
};

/* One for all columns, or one for each. */
struct column_values {
    size_t count;
    uint64_t values[MAX_COLUMNS];
};

/* Sets the field, and returns NULL or what it expected. */
typedef const char *value_parser(const char *text, void *field);

value_parser text_value;                                /* const char * */
value_parser address_value;                             /* struct addresses */
value_parser count_value;                               /* uint32_t */
value_parser distance_value, seconds_value, rate_value; /* double */
value_parser patience_value;                            /* double: seconds, which may be 0 */
value_parser dtype_value, metric_value, unit_value;     /* libknnd's enums */
value_parser box_value;                                 /* struct periods */
value_parser tolerances_value, weights_value;           /* struct column_values */
value_parser format_value, encoding_value;              /* const char * */
value_parser delimiter_value, decimal_value;            /* char */
value_parser lines_value;                               /* struct line_ranges */

/* As --unit takes it. */
const char *unit_name(knnd_unit unit);

#endif
