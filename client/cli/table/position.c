#include "client/cli/table/position.h"

#include <limits.h>
#include <sys/param.h>

#include "client/cli/table/columns.h"

/* Fewer numbered columns, such as s1 to s6, may be features beside others. */
#define SHORTEST_SPREAD_VECTOR 16

#define SPHERE_TAKES "%s: a sphere takes longitude and latitude, "

static bool refuse_rivals(const struct table *table, uint32_t one, uint32_t other)
{
    return COMPLAIN("%s: column '%s' or '%s' could be of the position; choose by --columns",
                    table->input.name, columns_title(table, one).text,
                    columns_title(table, other).text);
}

/* ---- Columns with roles ---- */

/* The least is best. */
static unsigned rank_of(const struct column *column)
{
    return 2U * column->meaning.is_qualified + (column->content != CONTENT_NUMBERS);
}

struct best position_find_role(const struct table *table, enum role role, enum sky_frame frame,
                               bool is_sphere)
{
    struct best best = {NO_COLUMN, NO_COLUMN};
    unsigned least = UINT_MAX;
    for (uint32_t column = 0; column < table->width; column++) {
        const struct column *each = &table->columns[column];
        const struct meaning *meaning = &each->meaning;
        if (each->is_left_out || meaning->role != role ||
            (role_is_angle(role) && (meaning->frame != frame || (meaning->is_vague && !is_sphere))))
            continue;
        if (rank_of(each) == least)
            best.rival = column;
        else if (rank_of(each) < least)
            best = (struct best){column, NO_COLUMN};
        least = MIN(least, rank_of(each));
    }
    return best;
}

bool position_has_angles(const struct table *table, const struct selection *among)
{
    bool has[FRAMES][Z_AXIS + 1] = {0}, has_both = false;
    for (uint32_t i = 0; i < among->count; i++) {
        const struct meaning *meaning = &table->columns[among->columns[i]].meaning;
        has[meaning->frame][meaning->role] |= !meaning->is_vague;
        has_both |= has[meaning->frame][LONGITUDE] && has[meaning->frame][LATITUDE];
    }
    return has_both;
}

/* The first two of these are there if `count` is not 0. */
struct roles {
    struct best each[AXES];
    uint32_t count;
};

static struct roles find_axes(const struct table *table)
{
    struct roles axes = {0};
    for (enum role role = X_AXIS; role <= Z_AXIS; role++) {
        axes.each[axes.count] = position_find_role(table, role, USUAL, false);
        if (axes.each[axes.count].column == NO_COLUMN)
            break;
        axes.count++;
    }
    return axes.count >= 2 ? axes : (struct roles){0};
}

static struct roles find_angles(const struct table *table, enum sky_frame preferred, bool is_sphere)
{
    for (unsigned i = 0; i <= FRAMES; i++) {
        enum sky_frame frame = i == 0 ? preferred : (enum sky_frame)(i - 1);
        const struct roles angles = {{position_find_role(table, LONGITUDE, frame, is_sphere),
                                      position_find_role(table, LATITUDE, frame, is_sphere)},
                                     2};
        if (angles.each[0].column != NO_COLUMN && angles.each[1].column != NO_COLUMN)
            return angles;
    }
    return (struct roles){0};
}

static bool take_roles(struct table *table, const struct roles *roles)
{
    table->taken.count = 0;
    for (const struct best *best = roles->each; best < roles->each + roles->count; best++) {
        if (best->rival != NO_COLUMN)
            return refuse_rivals(table, best->column, best->rival);
        columns_add(&table->taken, best->column);
    }
    return true;
}

static int compare_columns(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/* Queries without names, and the sides of a box, are likely to be in the table's order. */
static bool take_in_table_order(struct table *table, const struct roles *roles)
{
    bool ok = take_roles(table, roles);
    if (ok)
        qsort(table->taken.columns, table->taken.count, sizeof(uint32_t), compare_columns);
    return ok;
}

/* ---- Vectors ---- */

struct vector {
    uint32_t first, count; /* there is none if that is 0 */
    uint32_t rival;        /* the first column of another that is as likely, or NO_COLUMN */
    bool is_preferred;
};

/* Of what comes before the number in e12 or pos[0]; or SIZE_MAX. */
static size_t stem_length(const struct column *column)
{
    if (column->name == NULL || column->content != CONTENT_NUMBERS || column->is_left_out)
        return SIZE_MAX;
    size_t end = strlen(column->name);
    end -= end > 0 && column->name[end - 1] == ']';
    size_t length = end;
    while (length > 0 && column->name[length - 1] >= '0' && column->name[length - 1] <= '9')
        length--;
    return length < end ? length : SIZE_MAX;
}

/* How many columns from that one on are numbered alike. */
static uint32_t run_length(const struct table *table, uint32_t first)
{
    const struct column *columns = &table->columns[first];
    size_t stem = stem_length(columns);
    uint32_t count = 1;
    while (stem != SIZE_MAX && first + count < table->width &&
           stem_length(&columns[count]) == stem &&
           memcmp(columns[count].name, columns->name, stem) == 0)
        count++;
    return count;
}

static struct vector find_vector(const struct table *table)
{
    struct vector best = {0};
    for (uint32_t first = 0, count; first < table->width; first += count) {
        const struct column *column = &table->columns[first];
        count = run_length(table, first);
        if (count < 2 || (count < SHORTEST_SPREAD_VECTOR && strchr(column->name, '[') == NULL))
            continue;
        if (best.count == 0 || column->meaning.is_preferred > best.is_preferred)
            best = (struct vector){first, count, NO_COLUMN, column->meaning.is_preferred};
        else if (column->meaning.is_preferred == best.is_preferred)
            best.rival = first;
    }
    return best;
}

static bool take_vector(struct table *table, const struct vector *vector)
{
    table->taken.count = 0;
    for (uint32_t i = 0; i < vector->count; i++)
        columns_add(&table->taken, vector->first + i);
    return vector->rival == NO_COLUMN || refuse_rivals(table, vector->first, vector->rival);
}

/* ---- Tables without a position ---- */

static bool is_identifier(const struct column *column)
{
    return column->meaning.is_identifier || (column->meaning.is_serial && column->is_whole);
}

void position_leave_out_kept(struct table *table, uint32_t dimensions)
{
    bool *is_kept = columns_mark(table, &table->kept);
    uint32_t others = 0;
    for (uint32_t j = 0; j < table->taken.count; j++)
        others += !is_kept[table->taken.columns[j]];
    free(is_kept);
    for (uint32_t i = 0; dimensions > 0 && others == dimensions && i < table->kept.count; i++)
        coordinates_leave_out(table, table->kept.columns[i]);
}

static bool looks_like_position(const struct column *column)
{
    return !column->is_left_out && column->content != CONTENT_NUMBERS &&
           (column->meaning.is_position || column->has_latitudes);
}

static bool take_leftovers(struct table *table, const struct purpose *purpose)
{
    for (uint32_t column = 0; column < table->width; column++) {
        if (looks_like_position(&table->columns[column]))
            return COMPLAIN("%s: column '%s' looks like the position, but cannot be taken as one; "
                            "choose the coordinates by --columns",
                            table->input.name, columns_title(table, column).text);
    }
    for (uint32_t column = 0; column < table->width; column++) {
        if (is_identifier(&table->columns[column]))
            coordinates_leave_out(table, column);
    }
    position_leave_out_kept(table, purpose->dimensions);
    table->takes_all = true;
    return true;
}

/* ---- Flat metrics ---- */

/* XYZ has three axes, whatever they are called. Colours and normals may follow. */
static bool take_three_axes(struct table *table, const struct roles *named)
{
    if (!take_roles(table, named))
        return false;
    bool *is_taken = columns_mark(table, &table->taken);
    uint32_t spare = NO_COLUMN;
    for (uint32_t column = table->first_axis; column < table->width && spare == NO_COLUMN;
         column++) {
        const struct column *each = &table->columns[column];
        if (is_taken[column] || each->content != CONTENT_NUMBERS || each->is_left_out ||
            is_identifier(each))
            continue;
        if (table->taken.count < AXES)
            columns_add(&table->taken, column);
        else
            spare = column;
    }
    free(is_taken);
    if (named->count > 0 || spare == NO_COLUMN || table->first_axis > 0)
        return true;
    const uint32_t *taken = table->taken.columns;
    const struct column *columns = table->columns;
    return !columns[taken[0]].is_whole || columns[taken[1]].is_whole || columns[spare].is_whole ||
           COMPLAIN("%s: column %u has integers before three columns of fractions, so it could be "
                    "x, or an id or a type; choose by --columns",
                    table->input.name, taken[0]);
}

static bool take_flat(struct table *table, const struct purpose *purpose, enum sky_frame frame)
{
    const struct roles axes = find_axes(table);
    if (table->first_axis != NO_COLUMN)
        return take_three_axes(table, &axes);
    if (table->is_cloud && axes.count > 0)
        return take_roles(table, &axes);

    const struct vector vector = find_vector(table);
    if (vector.count > 0 && (axes.count == 0 || purpose->metric == KNND_COSINE))
        return take_vector(table, &vector);
    if (vector.is_preferred)
        return refuse_rivals(table, axes.each[0].column, vector.first);
    if (axes.count > 0)
        return take_in_table_order(table, &axes);

    const struct roles angles = find_angles(table, frame, false);
    return angles.count > 0 ? take_in_table_order(table, &angles) : take_leftovers(table, purpose);
}

/* ---- The sphere ---- */

static bool take_axes_as_angles(struct table *table, struct roles axes)
{
    /* In LAS and WKT z is a height, as an elevation is anywhere. */
    const struct column *z = axes.count == AXES ? &table->columns[axes.each[2].column] : NULL;
    bool may_be_cartesian =
        z != NULL && !table->is_cloud && !z->is_component && !z->meaning.is_vague;
    axes.count = 2;
    return take_roles(table, &axes) &&
           (!may_be_cartesian ||
            COMPLAIN(SPHERE_TAKES "but x, y and z may be Cartesian; if they are not, choose the "
                                  "two by --columns",
                     table->input.name));
}

/* Returns whether there are any. */
static bool take_sexagesimal(struct table *table)
{
    uint32_t count = 0;
    for (uint32_t column = 0; column < table->width; column++) {
        const struct column *each = &table->columns[column];
        if (each->content == CONTENT_ANGLES && !each->is_left_out) {
            table->taken.count = count++;
            columns_add(&table->taken, column);
        }
    }
    return count > 0;
}

/* Of a name such as ra, which its fellow should have had too. Or NO_COLUMN. */
static uint32_t find_half_pair(const struct table *table)
{
    for (uint32_t column = 0; column < table->width; column++) {
        const struct column *each = &table->columns[column];
        if (role_is_angle(each->meaning.role) && !each->meaning.is_vague && !each->is_left_out)
            return column;
    }
    return NO_COLUMN;
}

static bool take_sphere(struct table *table, const struct purpose *purpose, enum sky_frame frame)
{
    const struct roles angles = find_angles(table, frame, true), axes = find_axes(table);
    if (angles.count > 0)
        return take_roles(table, &angles);
    if (axes.count > 0)
        return take_axes_as_angles(table, axes);

    uint32_t half = find_half_pair(table);
    if (take_sexagesimal(table)) {
        table->order.is_in_doubt = half == NO_COLUMN;
        return true;
    }
    if (half != NO_COLUMN)
        return COMPLAIN(SPHERE_TAKES "but only '%s' is named as one; choose the two by --columns",
                        table->input.name, columns_title(table, half).text);
    table->order.is_in_doubt = table->is_text || table->columns[0].name != NULL;
    const struct vector vector = find_vector(table);
    return vector.count == 2 ? take_vector(table, &vector) : take_leftovers(table, purpose);
}

bool position_take(struct table *table, const struct purpose *purpose, enum sky_frame frame)
{
    return (purpose->metric == KNND_SPHERE ? take_sphere : take_flat)(table, purpose, frame);
}
