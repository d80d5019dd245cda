/* How a text spells its rows, judged by its start. */
#ifndef CLIENT_FORMATS_TEXT_DIALECT_H
#define CLIENT_FORMATS_TEXT_DIALECT_H

#include "client/formats/text/sample.h"

struct dialect {
    char delimiter;
    size_t width; /* of most rows; 0 if there are none */
    struct notation notation;
    bool has_fractions; /* some number has a decimal mark */
};

/* Takes nothing from the input. Fails if the delimiter is in doubt, and tells the user if the
 * decimal mark is. */
bool dialect_detect(struct dialect *dialect, const struct input *input, const struct hints *hints);

/* As --delimiter takes it. */
struct delimiter_name {
    char text[8];
} dialect_name(char delimiter);

#endif
