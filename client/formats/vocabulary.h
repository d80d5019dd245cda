/* What the name of a column or of a unit means. The words come from column_names.txt, which the
 * Python package reads too. */
#ifndef CLIENT_FORMATS_VOCABULARY_H
#define CLIENT_FORMATS_VOCABULARY_H

#include <stdbool.h>

enum unit_kind {
    UNIT_ANGLE,
    UNIT_LENGTH,
    UNIT_PIXEL,
};

struct unit_def {
    const char *name;
    enum unit_kind kind;
    double size; /* in degrees or metres */
};

/* Which coordinate a column is. */
enum axis_role {
    NO_ROLE,
    LONGITUDE,
    LATITUDE,
    X_AXIS,
    Y_AXIS,
    Z_AXIS,
};

/* The reference frame of a longitude and a latitude, in order of preference. */
enum sky_frame {
    DEFAULT_FRAME,
    GALACTIC,
    ECLIPTIC,
    B1950,
    FRAME_COUNT,
    NO_FRAME = FRAME_COUNT,
};

/* What a column's name says about it. A zeroed struct says nothing. */
struct meaning {
    const struct unit_def *unit; /* stated in the name, or NULL */
    enum axis_role role;
    enum sky_frame frame;
    bool is_qualified;      /* pickup_lon: ranks after plain lon */
    bool is_vague;          /* b: need not be a latitude */
    bool is_in_hours;       /* ra: its sexagesimal form is in hours */
    bool is_height;         /* depth: may be z */
    bool is_position;       /* embedding: must be read as the position */
    bool is_preferred;      /* embedding, pos: ranks before other vectors */
    bool is_identifier;     /* source_id */
    bool is_own_identifier; /* id: identifies this table's rows, not another's */
    bool is_serial;         /* index: an identifier, if the column holds integers */
};

/* The name may be NULL. */
struct meaning vocabulary_interpret(const char *name);

/* Returns the unit that the text spells, or NULL. The text may be NULL. */
const struct unit_def *vocabulary_find_unit(const char *text);

/* The unit may be NULL. */
bool unit_is_hours(const struct unit_def *unit);

static inline bool role_is_angle(enum axis_role role)
{
    return role == LONGITUDE || role == LATITUDE;
}

/* Pairs longitude with x and latitude with y, as on a map. Other roles give NO_ROLE. */
static inline enum axis_role role_counterpart(enum axis_role role)
{
    static const enum axis_role counterparts[Z_AXIS + 1] = {
        [LONGITUDE] = X_AXIS, [LATITUDE] = Y_AXIS, [X_AXIS] = LONGITUDE, [Y_AXIS] = LATITUDE};
    return counterparts[role];
}

#endif
