/* Guesses which columns are the coordinates, where the user has not said: those with the index's
 * names, or x, y and z, or a vector, or a longitude and a latitude, or else every number that is no
 * identifier. docs/columns.md has the rule, which the Python package follows too. */
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/formats/columns.h"

void coordinates_exclude(struct table *table, uint32_t column)
{
    if (column >= table->width || !table->guessed)
        return;
    table->columns[column].is_excluded = true;
    struct column_list *taken = &table->coords;
    uint32_t count = 0;
    for (uint32_t j = 0; j < taken->count; j++) {
        if (taken->columns[j] != column)
            taken->columns[count++] = taken->columns[j];
    }
    taken->count = count;
}

/* Replaces `old` by `new` if the condition holds, frees the other, and returns the condition. */
static bool replace_if(bool condition, struct column_list *old, const struct column_list *new)
{
    free(condition ? old->columns : new->columns);
    *old = condition ? *new : *old;
    return condition;
}

/* ---- Finding columns by role ---- */

/* The column that best fits a role, and another that fits it equally well. */
struct role_match {
    uint32_t column, tie; /* or NO_COLUMN */
};

/* Matches for x, y and perhaps z, or for longitude and latitude. `count` is 0, 2 or 3. */
struct role_matches {
    struct role_match each[AXES];
    uint32_t count;
};

/* Ranks a column among those of one role. Lower is better, and each term outweighs all after it. */
static unsigned rank_of(const struct column *column)
{
    return 8U * (column->content == CONTENT_EMPTY) + 4U * column->is_component +
           2U * column->meaning.is_qualified + (column->content != CONTENT_NUMBERS);
}

/* Excluded columns do not count, and the frame matters only for angles. */
static struct role_match find_role(const struct table *table, enum axis_role role,
                                   enum sky_frame frame, bool is_sphere)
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

static struct role_matches find_axes(const struct table *table)
{
    struct role_matches axes = {0};
    for (enum axis_role role = X_AXIS; role <= Z_AXIS; role++) {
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

/* Finds a pair of the preferred frame, which may be NO_FRAME; or else of the first frame that has
 * both. */
static struct role_matches find_angles(const struct table *table, enum sky_frame preferred,
                                       bool is_sphere)
{
    for (unsigned i = 0; i <= FRAME_COUNT; i++) {
        enum sky_frame frame = i == 0 ? preferred : (enum sky_frame)(i - 1);
        const struct role_matches angles = {{find_role(table, LONGITUDE, frame, is_sphere),
                                             find_role(table, LATITUDE, frame, is_sphere)},
                                            2};
        if (angles.each[0].column != NO_COLUMN && angles.each[1].column != NO_COLUMN)
            return angles;
    }
    return (struct role_matches){0};
}

/* ---- Following the index's names ---- */

/* Interprets the name of an index's column. It may end in a WKT point's axis, which only the cells
 * showed. */
static struct meaning meaning_in_index(const struct coordinate_spec *spec, uint32_t dimension)
{
    const char *name = spec->names != NULL ? spec->names[dimension] : NULL;
    const char *axis = name != NULL ? strrchr(name, '.') : NULL;
    const struct meaning meaning = vocabulary_interpret(name);
    return meaning.role == NO_ROLE && axis != NULL ? vocabulary_interpret(axis) : meaning;
}

enum sky_frame index_frame(const struct coordinate_spec *spec)
{
    if (spec->dimensions < 2)
        return NO_FRAME;
    const struct meaning first = meaning_in_index(spec, 0), second = meaning_in_index(spec, 1);
    return role_is_angle(first.role) && role_is_angle(second.role) ? first.frame : NO_FRAME;
}

/* Finds the column for one of the index's: by its name, or else, off the sphere, by its role. The
 * result is beyond the width if there is none. */
static uint32_t find_index_column(const struct table *table, const struct coordinate_spec *spec,
                                  uint32_t dimension)
{
    uint32_t column = columns_find_name(table, spec->names[dimension]);
    if (column != NO_COLUMN || spec->metric == KNND_SPHERE)
        return column;
    const struct meaning meaning = meaning_in_index(spec, dimension);
    if (meaning.role == NO_ROLE || (meaning.is_vague && role_is_angle(meaning.role)))
        return NO_COLUMN;
    struct role_match best = find_role(table, meaning.role, meaning.frame, false);
    if (best.column == NO_COLUMN && role_counterpart(meaning.role) != NO_ROLE)
        best = find_role(table, role_counterpart(meaning.role), DEFAULT_FRAME, false);
    return best.tie == NO_COLUMN ? best.column : NO_COLUMN;
}

/* Whether the columns are only the start of a vector. A longer embedding has all the names of a
 * shorter one, but cannot be compared with it. */
static bool cuts_a_vector(const struct table *table, const struct column_list *found)
{
    const char *first = table->columns[found->columns[0]].name;
    size_t stem = strlen(first) - MIN(strlen(first), strlen("[0]"));
    char next[300];
    snprintf(next, sizeof next, "%.*s[%u]", (int)stem, first, found->count);
    uint32_t column = columns_find_name(table, next);
    return strcmp(first + stem, "[0]") == 0 && column == found->columns[found->count - 1] + 1;
}

/* Takes the columns that match the index's, in its order. Returns false unless there is one for
 * each. */
static bool take_by_index_names(struct table *table, const struct coordinate_spec *spec)
{
    struct column_list found = {0};
    bool *is_found = columns_mark(table, &found);
    while (spec->names != NULL && found.count < spec->dimensions) {
        uint32_t column = find_index_column(table, spec, found.count);
        if (column >= table->width || is_found[column] || table->columns[column].is_excluded ||
            table->columns[column].content == CONTENT_OPAQUE)
            break;
        is_found[column] = true;
        columns_add(&found, column);
    }
    free(is_found);
    bool has_all = found.count > 0 && found.count == spec->dimensions;
    return replace_if(has_all && !cuts_a_vector(table, &found), &table->coords, &found);
}

/* Refuses columns that were guessed otherwise and contradict the index's order, such as y,q for
 * x,y. */
static bool check_index_order(const struct table *table, const struct coordinate_spec *spec)
{
    if (spec->names == NULL || table->coords.count != spec->dimensions)
        return true;
    const char *misplaced = NULL, *absent = NULL;
    for (uint32_t j = spec->dimensions; j-- > 0;) {
        uint32_t column = find_index_column(table, spec, j);
        if (column >= table->width || table->columns[column].is_excluded)
            absent = spec->names[j];
        else if (column != table->coords.columns[j] && spec->metric != KNND_SPHERE)
            misplaced = table->columns[column].name;
    }
    return misplaced == NULL ||
           COMPLAIN("%s: column '%s' is not where the index has it, and no column is called '%s'; "
                    "choose them by --columns",
                    table->input.name, misplaced, absent != NULL ? absent : misplaced);
}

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
    uint32_t first, count; /* a count of 0 means that there is no vector */
    uint32_t tie;          /* the first column of another that is as likely, or NO_COLUMN */
    bool is_preferred;
};

/* The length of what precedes the number in a name such as e12 or pos[0]; or SIZE_MAX. */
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

/* How many columns from `first` on have the same stem before a number. */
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

/* Excludes the kept columns, but only if exactly `dimensions` remain: a coordinate can be kept
 * too. */
static void exclude_kept(struct table *table, uint32_t dimensions)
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

/* ---- Metrics other than the sphere ---- */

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
    if (vector.count > 0 && (spec->metric == KNND_COSINE || spec->metric == KNND_DOT))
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

/* Takes the columns of angles if there are two or more, as one alone is more likely a time. */
static bool take_sexagesimal(struct table *table)
{
    struct column_list found = {0};
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].content == CONTENT_ANGLES && !table->columns[column].is_excluded)
            columns_add(&found, column);
    }
    return replace_if(found.count >= 2, &table->coords, &found);
}

/* Finds a column named as an angle, such as ra, when no pair was found. Returns NO_COLUMN if there
 * is none. */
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

/* ---- The whole guess ---- */

bool coordinates_check_metric(const struct table *table, const struct coordinate_spec *spec,
                              const struct column_list *among)
{
    bool has[FRAME_COUNT][Z_AXIS + 1] = {0}, has_both = false;
    for (uint32_t i = 0; i < among->count; i++) {
        const struct meaning *meaning = &table->columns[among->columns[i]].meaning;
        has[meaning->frame][meaning->role] |= !meaning->is_vague;
        has_both |= has[meaning->frame][LONGITUDE] && has[meaning->frame][LATITUDE];
    }
    return !spec->is_default_metric || !has_both ||
           COMPLAIN("%s: it has a longitude and a latitude; give --metric sphere for angles on the "
                    "sky or the Earth, or --metric euclidean to take its coordinates as flat",
                    table->input.name);
}

/* Narrows the coordinates from all the numbers to the position; or if there is none, to those that
 * are no identifiers. */
static bool take_position(struct table *table, const struct coordinate_spec *spec)
{
    struct column_list all = {0};
    for (uint32_t column = 0; column < table->width; column++) {
        if (!table->is_point_cloud && !table->columns[column].is_excluded)
            columns_add(&all, column);
        if (is_identifier(&table->columns[column]))
            coordinates_exclude(table, column);
    }
    bool ok = coordinates_check_metric(table, spec, &all);
    free(all.columns);
    return ok && (spec->metric == KNND_SPHERE ? take_sphere : take_flat)(table, spec);
}

/* Chooses the columns of rows to match. Those have no position, and the ids of other tables are
 * categories. Text is refused: beside coordinates it would be a name, but here it may be a
 * category. */
static bool take_values(struct table *table, const struct coordinate_spec *spec)
{
    struct name_list words = {0};
    for (uint32_t column = 0; column < table->width; column++) {
        const struct column *each = &table->columns[column];
        bool is_unnamed = each->name != NULL && *each->name == '\0';
        if (each->meaning.is_own_identifier || each->is_component)
            coordinates_exclude(table, column);
        else if (each->content != CONTENT_NUMBERS && each->content != CONTENT_EMPTY &&
                 each->content != CONTENT_OPAQUE && !each->is_excluded && !is_unnamed)
            name_list_add(&words, table, column);
    }
    exclude_kept(table, spec->dimensions);
    columns_note_empty(table);
    return words.length == 0 || spec->dimensions > 0 ||
           COMPLAIN("%s: only integers can be matched, but there is text in column %s; give "
                    "categories integer codes, or choose by --columns",
                    table->input.name, words.text);
}

bool coordinates_guess(struct table *table, const struct coordinate_spec *spec)
{
    if (take_by_index_names(table, spec))
        return true;
    if (!(spec->type == KNND_I64 ? take_values : take_position)(table, spec))
        return false;
    /* Without rows, nothing tells columns of text from columns of numbers; nor does it matter. */
    if (table->rows == 0 && spec->dimensions > 0 && table->coords.count > spec->dimensions) {
        table->coords.count = spec->dimensions;
        return true;
    }
    if (table->coords.count == 0)
        return COMPLAIN("%s: found no column of numbers to take as coordinates, other than any "
                        "identifiers; --columns chooses some, and lines of text need knn load "
                        "--dtype text, and then knn match",
                        table->input.name);
    return check_index_order(table, spec);
}
