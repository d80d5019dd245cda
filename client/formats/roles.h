/* The columns whose names, or cells, make them x, y and z, or a longitude and a latitude. Those
 * that are left out do not count. */
#ifndef CLIENT_FORMATS_ROLES_H
#define CLIENT_FORMATS_ROLES_H

#include "client/formats/table.h"

/* The column that has a role most plainly, and another that has it as plainly. */
struct role_match {
    uint32_t column, tie; /* or NO_COLUMN */
};

/* The frame counts only for angles. */
struct role_match find_role(const struct table *table, enum role role, enum sky_frame frame,
                            bool is_sphere);

/* In the order of their roles. There are none, or at least two. */
struct role_matches {
    struct role_match each[AXES];
    uint32_t count;
};

struct role_matches find_axes(const struct table *table);

/* Of the preferred frame, which may be NO_FRAME for none; or else of the first that has both. */
struct role_matches find_angles(const struct table *table, enum sky_frame preferred,
                                bool is_sphere);

/* Whether a longitude and a latitude are among those columns. */
bool has_angle_pair(const struct table *table, const struct column_list *among);

/* The longitude for x, and the reverse, as on a map. Likewise the latitude and y. Or NO_ROLE. */
static inline enum role role_counterpart(enum role role)
{
    static const enum role counterparts[Z_AXIS + 1] = {
        [LONGITUDE] = X_AXIS, [LATITUDE] = Y_AXIS, [X_AXIS] = LONGITUDE, [Y_AXIS] = LATITUDE};
    return counterparts[role];
}

#endif
