#include "client/formats/position.h"

#include <sys/param.h>

#include "client/formats/columns.h"
#include "client/formats/namesakes.h"
#include "client/formats/roles.h"

/* Fewer numbered columns, such as s1 to s6, may be features beside others. */
#define MIN_NUMBERED_VECTOR 16

#define SPHERE_TAKES "%s: a sphere takes longitude and latitude, "

static bool refuse_ambiguous(const struct table *table, uint32_t one, uint32_t other)
{
    return COMPLAIN("%s: column '%s' or '%s' could be of the position; choose by --columns",
                    table->input.name, columns_title(table, one).text,
                    columns_title(table, other).text);
}

/* ---- Columns with roles ---- */

static bool take_roles(struct table *table, const struct role_matches *roles)
{
    table->coords.count = 0;
    for (const struct role_match *best = roles->each; best < roles->each + roles->count; best++) {
        const struct column *column = &table->columns[best->column];
        if (best->tie != NO_COLUMN)
            return refuse_ambiguous(table, best->column, best->tie);
        bool is_absent = column->meaning.role == Z_AXIS && column->content == CONTENT_EMPTY;
        columns_add(is_absent ? &table->empty : &table->coords, best->column);
    }
    return true;
}

static int compare_columns(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/* Queries without names, and the sides of a box, are likely to be in the table's order. */
static bool take_in_table_order(struct table *table, const struct role_matches *roles)
{
    bool ok = take_roles(table, roles);
    if (ok)
        qsort(table->coords.columns, table->coords.count, sizeof(uint32_t), compare_columns);
    return ok;
}

/* ---- Vectors ---- */

struct column_run {
    uint32_t first, count; /* there is none if that is 0 */
    uint32_t tie;          /* the first column of another that is as likely, or NO_COLUMN */
    bool is_preferred;
};

/* Of what comes before the number in e12 or pos[0]; or SIZE_MAX. */
static size_t stem_length(const struct column *column)
{
    if (column->name == NULL || column->content == CONTENT_VECTORS || column->is_excluded)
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

static bool has_numbers(const struct column *columns, uint32_t count)
{
    uint32_t numbers = 0;
    for (uint32_t i = 0; i < count; i++)
        numbers += columns[i].content == CONTENT_NUMBERS;
    return 2 * numbers > count;
}

static struct column_run find_vector(const struct table *table)
{
    struct column_run best = {0};
    for (uint32_t first = 0, count; first < table->width; first += count) {
        const struct column *column = &table->columns[first];
        count = run_length(table, first);
        if (count < 2 || (count < MIN_NUMBERED_VECTOR && strchr(column->name, '[') == NULL) ||
            !has_numbers(column, count))
            continue;
        if (best.count == 0 || column->meaning.is_preferred > best.is_preferred)
            best = (struct column_run){first, count, NO_COLUMN, column->meaning.is_preferred};
        else if (column->meaning.is_preferred == best.is_preferred)
            best.tie = first;
    }
    return best;
}

static bool take_vector(struct table *table, const struct column_run *vector)
{
    table->coords.count = 0;
    for (uint32_t i = 0; i < vector->count; i++)
        columns_add(&table->coords, vector->first + i);
    return vector->tie == NO_COLUMN || refuse_ambiguous(table, vector->first, vector->tie);
}

/* ---- Tables without a position ---- */

static bool is_identifier(const struct column *column)
{
    const struct meaning *meaning = &column->meaning;
    return meaning->is_identifier ||
           (meaning->is_serial && column->is_integral && column->content == CONTENT_NUMBERS &&
            meaning->role == NO_ROLE);
}

void exclude_kept(struct table *table, uint32_t dimensions)
{
    bool *is_kept = columns_mark(table, &table->kept);
    uint32_t others = 0;
    for (uint32_t j = 0; j < table->coords.count; j++)
        others += !is_kept[table->coords.columns[j]];
    free(is_kept);
    for (uint32_t i = 0; dimensions > 0 && others == dimensions && i < table->kept.count; i++)
        coordinates_exclude(table, table->kept.columns[i]);
}

static bool looks_like_position(const struct column *column)
{
    return !column->is_excluded && column->content != CONTENT_NUMBERS &&
           (column->meaning.is_position || column->has_positions);
}

static void exclude_identifiers(struct table *table)
{
    for (uint32_t column = 0; column < table->width; column++) {
        if (is_identifier(&table->columns[column]))
            coordinates_exclude(table, column);
    }
}

static bool take_other_numbers(struct table *table, const struct coordinate_spec *spec)
{
    for (uint32_t column = 0; column < table->width; column++) {
        if (looks_like_position(&table->columns[column]))
            return COMPLAIN("%s: column '%s' looks like the position, but cannot be taken as one; "
                            "choose the coordinates by --columns",
                            table->input.name, columns_title(table, column).text);
    }
    exclude_kept(table, spec->dimensions);
    columns_note_empty(table);
    return true;
}

/* ---- Flat metrics ---- */

/* Whether those columns start with integers, and go on with three of fractions. */
static bool may_start_with_ids(const struct table *table, const struct column_list *numbers)
{
    uint32_t whole = 0, fractions = 0;
    while (whole < numbers->count && table->columns[numbers->columns[whole]].is_integral)
        whole++;
    while (whole + fractions < numbers->count &&
           !table->columns[numbers->columns[whole + fractions]].is_integral)
        fractions++;
    return whole > 0 && whole < AXES && fractions >= AXES;
}

/* XYZ has three axes, whatever they are called. Colours and normals may follow. */
static bool take_three_axes(struct table *table, const struct role_matches *named)
{
    for (uint32_t column = 0; column < MIN(table->first_axis, table->width); column++) {
        if (table->columns[column].meaning.role == NO_ROLE)
            coordinates_exclude(table, column);
    }
    if (named->count == 0 && may_start_with_ids(table, &table->coords))
        return COMPLAIN("%s: column %u has integers before three columns of fractions, so it could "
                        "be x, or an id or a type; choose by --columns",
                        table->input.name, table->coords.columns[0]);
    const struct column_list numbers = table->coords;
    table->coords = (struct column_list){0};
    bool ok = take_roles(table, named), *is_named = columns_mark(table, &table->coords);
    for (uint32_t j = 0; j < numbers.count && table->coords.count < AXES; j++) {
        if (!is_named[numbers.columns[j]])
            columns_add(&table->coords, numbers.columns[j]);
    }
    free(is_named);
    free(numbers.columns);
    return ok;
}

/* Beside x and y alone, a height is z. Among other numbers it may be a tree's, or a picture's. */
static bool add_height(const struct table *table, struct role_matches *axes)
{
    for (uint32_t j = 0; axes->count < AXES && j < table->coords.count; j++) {
        uint32_t column = table->coords.columns[j];
        if (!table->columns[column].meaning.is_height)
            continue;
        if (table->coords.count > AXES)
            return COMPLAIN("%s: column '%s' may be its z, or may not; choose by --columns",
                            table->input.name, table->columns[column].name);
        axes->each[axes->count++] = (struct role_match){column, NO_COLUMN};
    }
    return true;
}

/* A pair such as a picture's size is no position of a table that has as many other numbers. */
static bool check_vector_dominates(const struct table *table, const struct column_run *vector)
{
    uint32_t others = 0, other = NO_COLUMN;
    for (uint32_t j = 0; j < table->coords.count; j++) {
        if (table->coords.columns[j] - vector->first >= vector->count) {
            other = table->coords.columns[j];
            others++;
        }
    }
    return vector->count >= 2 * others || refuse_ambiguous(table, vector->first, other);
}

static bool take_flat(struct table *table, const struct coordinate_spec *spec)
{
    struct role_matches axes = find_axes(table);
    if (table->first_axis != NO_COLUMN)
        return take_three_axes(table, &axes);
    if (table->is_point_cloud && axes.count > 0)
        return take_roles(table, &axes);

    const struct column_run vector = find_vector(table);
    if (vector.count > 0 && spec->metric == KNND_COSINE)
        return take_vector(table, &vector);
    if (axes.count > 0 && vector.is_preferred)
        return refuse_ambiguous(table, axes.each[0].column, vector.first);
    if (axes.count > 0)
        return add_height(table, &axes) && take_in_table_order(table, &axes);
    if (vector.count > 0)
        return (vector.is_preferred || check_vector_dominates(table, &vector)) &&
               take_vector(table, &vector);

    const struct role_matches angles = find_angles(table, index_frame(spec), false);
    return angles.count > 0 ? take_in_table_order(table, &angles) : take_other_numbers(table, spec);
}

/* ---- The sphere ---- */

static bool take_axes_as_angles(struct table *table, struct role_matches axes)
{
    /* In LAS and WKT z is a height, as an elevation is anywhere. */
    const struct column *last = &table->columns[axes.each[axes.count - 1].column];
    bool may_be_cartesian = axes.count == AXES && !table->is_point_cloud && !last->is_component &&
                            !last->meaning.is_vague;
    axes.count = 2;
    return take_roles(table, &axes) &&
           (!may_be_cartesian ||
            COMPLAIN(SPHERE_TAKES "but x, y and z may be Cartesian; if they are not, choose the "
                                  "two by --columns",
                     table->input.name));
}

/* Returns whether there are enough of them. One alone is more likely a time. */
static bool take_sexagesimal(struct table *table)
{
    struct column_list found = {0};
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].content == CONTENT_ANGLES && !table->columns[column].is_excluded)
            columns_add(&found, column);
    }
    return columns_replace_if(found.count >= 2, &table->coords, &found);
}

/* Of a name such as ra, which its fellow should have had too. Or NO_COLUMN. */
static uint32_t find_half_pair(const struct table *table)
{
    for (uint32_t column = 0; column < table->width; column++) {
        const struct column *each = &table->columns[column];
        if (role_is_angle(each->meaning.role) && !each->meaning.is_vague && !each->is_excluded)
            return column;
    }
    return NO_COLUMN;
}

static bool take_sphere(struct table *table, const struct coordinate_spec *spec)
{
    const struct role_matches angles = find_angles(table, index_frame(spec), true),
                              axes = find_axes(table);
    if (angles.count > 0)
        return take_roles(table, &angles);
    if (axes.count > 0)
        return take_axes_as_angles(table, axes);

    uint32_t half = find_half_pair(table);
    if (take_sexagesimal(table)) {
        table->order.is_unknown = half == NO_COLUMN;
        return true;
    }
    if (half != NO_COLUMN)
        return COMPLAIN(SPHERE_TAKES "but only '%s' is named as one; choose the two by --columns",
                        table->input.name, columns_title(table, half).text);
    table->order.is_unknown = table->is_text || table->columns[0].name != NULL;
    const struct column_run vector = find_vector(table);
    return vector.count == 2 ? take_vector(table, &vector) : take_other_numbers(table, spec);
}

bool take_position(struct table *table, const struct coordinate_spec *spec)
{
    exclude_identifiers(table);
    return (spec->metric == KNND_SPHERE ? take_sphere : take_flat)(table, spec);
}
