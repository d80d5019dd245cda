#include "client/formats/roles.h"

#include <limits.h>
#include <sys/param.h>

/* The least is best. Each of these outweighs all those after it. */
static unsigned rank_of(const struct column *column)
{
    return 8U * (column->content == CONTENT_EMPTY) + 4U * column->is_component +
           2U * column->meaning.is_qualified + (column->content != CONTENT_NUMBERS);
}

struct role_match find_role(const struct table *table, enum role role, enum sky_frame frame,
                            bool is_sphere)
{
    struct role_match best = {NO_COLUMN, NO_COLUMN};
    unsigned least = UINT_MAX;
    for (uint32_t column = 0; column < table->width; column++) {
        const struct column *each = &table->columns[column];
        const struct meaning *meaning = &each->meaning;
        if (each->is_excluded || meaning->role != role ||
            (role_is_angle(role) && (meaning->frame != frame || (meaning->is_vague && !is_sphere))))
            continue;
        if (rank_of(each) == least)
            best.tie = column;
        else if (rank_of(each) < least)
            best = (struct role_match){column, NO_COLUMN};
        least = MIN(least, rank_of(each));
    }
    return best;
}

bool has_angle_pair(const struct table *table, const struct column_list *among)
{
    bool has[NO_FRAME][Z_AXIS + 1] = {0}, has_both = false;
    for (uint32_t i = 0; i < among->count; i++) {
        const struct meaning *meaning = &table->columns[among->columns[i]].meaning;
        has[meaning->frame][meaning->role] |= !meaning->is_vague;
        has_both |= has[meaning->frame][LONGITUDE] && has[meaning->frame][LATITUDE];
    }
    return has_both;
}

struct role_matches find_axes(const struct table *table)
{
    struct role_matches axes = {0};
    for (enum role role = X_AXIS; role <= Z_AXIS; role++) {
        axes.each[axes.count] = find_role(table, role, DEFAULT_FRAME, false);
        if (axes.each[axes.count].column == NO_COLUMN)
            break;
        axes.count++;
    }
    /* A WKT point lends no z to other columns. */
    if (axes.count == AXES && table->columns[axes.each[2].column].is_component &&
        !table->columns[axes.each[0].column].is_component)
        axes.count--;
    return axes.count >= 2 ? axes : (struct role_matches){0};
}

struct role_matches find_angles(const struct table *table, enum sky_frame preferred, bool is_sphere)
{
    for (unsigned i = 0; i <= NO_FRAME; i++) {
        enum sky_frame frame = i == 0 ? preferred : (enum sky_frame)(i - 1);
        const struct role_matches angles = {{find_role(table, LONGITUDE, frame, is_sphere),
                                             find_role(table, LATITUDE, frame, is_sphere)},
                                            2};
        if (angles.each[0].column != NO_COLUMN && angles.each[1].column != NO_COLUMN)
            return angles;
    }
    return (struct role_matches){0};
}
