/* Angles that are not written as plain numbers: sexagesimal, with marks, or with a hemisphere. */
#ifndef CLIENT_FORMATS_ANGLE_H
#define CLIENT_FORMATS_ANGLE_H

#include "client/formats/names.h"

#define DEGREES_IN_HOUR 15
#define TOO_MANY_HOURS "has more than 24 hours; if those are degrees, give --column-units deg"

/* What the first field of an angle counts. */
enum angle_base {
    BASE_UNKNOWN,
    BASE_DEGREES,
    BASE_HOURS,
};

struct angle {
    double value;         /* with its minutes and seconds as fractions */
    enum angle_base base; /* by its marks or its hemisphere */
    enum role role;       /* by its hemisphere, or hours */
    bool is_declination;  /* it has a sign and three fields or letters, unlike a time zone */
    bool is_marked;       /* it is more than a plain number */
    bool is_distinct;     /* unlike 12E, 3d or 5 12, it is hardly anything but an angle or a time */
};

/* Returns whether the whole text has the form of one. The value is NaN if it has over 60 minutes or
 * seconds, or both a minus sign and a hemisphere. */
bool angle_parse(const char *text, struct angle *angle);

/* How a coordinate is brought to its table's unit. */
struct conversion {
    double scale;         /* of a plain number */
    enum role role;       /* a longitude or a latitude may be written as an angle too; or NO_ROLE */
    enum angle_base base; /* of one that does not say */
    double degree;        /* in the table's unit */
};

/* Returns NULL, or what is wrong, worded to follow the text. If that is no angle at all, or the
 * coordinate takes none, it is `not_an_angle` itself. */
const char *angle_read(const char *text, const struct conversion *conversion, double *value);
extern const char not_an_angle[];

#endif
