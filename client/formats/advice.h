/* For files that knn knows but does not read: their format's name, and how to convert them. */
#ifndef CLIENT_FORMATS_ADVICE_H
#define CLIENT_FORMATS_ADVICE_H

#include "client/formats/input.h"

/* Returns whether it knew the file, and so said something. It knows formats of text too. */
bool unsupported_report(const struct input *input);

/* Which only a LAS header tells from LAS. */
void unsupported_report_laz(const struct input *input);

#endif
