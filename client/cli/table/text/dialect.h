/* How a text spells its rows, judged by its start. */
#ifndef CLIENT_CLI_TABLE_TEXT_DIALECT_H
#define CLIENT_CLI_TABLE_TEXT_DIALECT_H

#include "client/cli/table/text/sample.h"

struct dialect {
    char delimiter;
    size_t width; /* of most rows; 0 if there are none */
    struct notation notation;
    bool has_fractions; /* some number has a decimal mark */
};

/* Takes nothing from the input. Tells the user of a decimal mark that could be another. */
struct dialect dialect_detect(const struct input *input, const struct hints *hints);

#endif
