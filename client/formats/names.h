/* What the name of a column or of a unit means, by the words of column_names.txt. */
#ifndef CLIENT_FORMATS_NAMES_H
#define CLIENT_FORMATS_NAMES_H

#include <stdbool.h>

enum unit_kind {
    UNIT_ANGLE,  /* in degrees */
    UNIT_LENGTH, /* in metres */
    UNIT_PIXEL,
};

struct unit {
    const char *name;
    enum unit_kind kind;
    double size;
};

/* Which coordinate a column is. */
enum role {
    NO_ROLE,
    LONGITUDE,
    LATITUDE,
    X_AXIS,
    Y_AXIS,
    Z_AXIS,
};

/* Of a longitude and a latitude, in order of preference. */
enum sky_frame {
    DEFAULT_FRAME,
    GALACTIC,
    ECLIPTIC,
    B1950,
    NO_FRAME,
};

/* Zeroed is a name that tells nothing. */
struct meaning {
    const struct unit *unit; /* that it states, or NULL */
    enum role role;
    enum sky_frame frame;
    bool is_qualified;      /* as pickup_lon is, which ranks after lon */
    bool is_vague;          /* as b is, which need be no latitude */
    bool is_in_hours;       /* if it is sexagesimal */
    bool is_height;         /* as depth is, which may be z */
    bool is_position;       /* as embedding is */
    bool is_preferred;      /* among vectors, as that and pos are */
    bool is_identifier;     /* as source_id is */
    bool is_own_identifier; /* as id is, which is no other table's */
    bool is_serial;         /* as index is: an identifier, if it holds integers */
};

/* The name may be NULL. */
struct meaning vocabulary_interpret(const char *name);

/* Returns NULL unless the text, which may be NULL, spells a unit of the list. */
const struct unit *vocabulary_find_unit(const char *text);

/* It may be NULL. */
bool unit_is_hours(const struct unit *unit);

static inline bool role_is_angle(enum role role)
{
    return role == LONGITUDE || role == LATITUDE;
}

#endif
