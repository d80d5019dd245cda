#include "client/cli/table/coordinates.h"

#include <stdio.h>
#include <sys/param.h>

#include "client/cli/table/columns.h"
#include "client/cli/table/encoding.h"
#include "client/cli/table/position.h"
#include "client/cli/table/units.h"

void coordinates_leave_out(struct table *table, uint32_t column)
{
    if (column >= table->width || !table->guessed)
        return;
    table->columns[column].is_left_out = true;
    struct selection *taken = &table->taken;
    uint32_t count = 0;
    for (uint32_t j = 0; j < taken->count; j++) {
        if (taken->columns[j] != column)
            taken->columns[count++] = taken->columns[j];
    }
    taken->count = count;
}

/* ---- The index's names ---- */

/* A name may be of a WKT point's axis, which only its cells showed. */
static struct meaning meaning_in_index(const struct purpose *purpose, uint32_t dimension)
{
    const char *name = purpose->names != NULL ? purpose->names[dimension] : NULL;
    const char *axis = name != NULL ? strrchr(name, '.') : NULL;
    const struct meaning meaning = names_interpret(name);
    return meaning.role == NO_ROLE && axis != NULL ? names_interpret(axis) : meaning;
}

/* FRAMES unless the index's first two names say. */
static enum sky_frame frame_of_index(const struct purpose *purpose)
{
    if (purpose->dimensions < 2)
        return FRAMES;
    const struct meaning first = meaning_in_index(purpose, 0),
                         second = meaning_in_index(purpose, 1);
    return role_is_angle(first.role) && role_is_angle(second.role) ? first.frame : FRAMES;
}

/* Maps have the longitude as x. */
static enum role counterpart_of(enum role role)
{
    static const enum role counterparts[Z_AXIS + 1] = {
        [LONGITUDE] = X_AXIS, [LATITUDE] = Y_AXIS, [X_AXIS] = LONGITUDE, [Y_AXIS] = LATITUDE};
    return counterparts[role];
}

/* The column with that name of the index, or else on a flat metric its role. Or beyond the width.
 */
static uint32_t find_namesake(const struct table *table, const struct purpose *purpose,
                              uint32_t dimension)
{
    uint32_t column = columns_find_name(table, purpose->names[dimension]);
    if (column != NO_COLUMN || purpose->metric == KNND_SPHERE)
        return column;
    const struct meaning meaning = meaning_in_index(purpose, dimension);
    if (meaning.role == NO_ROLE || (meaning.is_vague && role_is_angle(meaning.role)))
        return NO_COLUMN;
    struct best best = position_find_role(table, meaning.role, meaning.frame, false);
    if (best.column == NO_COLUMN && counterpart_of(meaning.role) != NO_ROLE)
        best = position_find_role(table, counterpart_of(meaning.role), USUAL, false);
    return best.rival == NO_COLUMN ? best.column : NO_COLUMN;
}

/* A longer embedding has all the names of a shorter one, but cannot be compared with it. */
static bool cuts_a_vector(const struct table *table, const struct selection *found)
{
    const char *first = table->columns[found->columns[0]].name;
    size_t stem = strlen(first) - MIN(strlen(first), strlen("[0]"));
    char next[300];
    snprintf(next, sizeof next, "%.*s[%u]", (int)stem, first, found->count);
    uint32_t column = columns_find_name(table, next);
    return strcmp(first + stem, "[0]") == 0 && column == found->columns[found->count - 1] + 1;
}

/* Returns whether there is one for each. */
static bool take_namesakes(struct table *table, const struct purpose *purpose)
{
    struct selection found = {0};
    bool *is_found = columns_mark(table, &found);
    while (purpose->names != NULL && found.count < purpose->dimensions) {
        uint32_t column = find_namesake(table, purpose, found.count);
        if (column >= table->width || is_found[column] || table->columns[column].is_left_out ||
            table->columns[column].content == CONTENT_OPAQUE)
            break;
        is_found[column] = true;
        columns_add(&found, column);
    }
    free(is_found);
    bool has_all =
        found.count > 0 && found.count == purpose->dimensions && !cuts_a_vector(table, &found);
    free(has_all ? table->taken.columns : found.columns);
    table->taken = has_all ? found : table->taken;
    return has_all;
}

/* A table of y,q must not be matched against an index of x,y. */
static bool check_places(const struct table *table, const struct purpose *purpose)
{
    if (purpose->names == NULL || table->taken.count != purpose->dimensions)
        return true;
    const char *misplaced = NULL, *absent = NULL;
    for (uint32_t j = purpose->dimensions; j-- > 0;) {
        uint32_t column = find_namesake(table, purpose, j);
        if (column >= table->width || table->columns[column].is_left_out)
            absent = purpose->names[j];
        else if (column != table->taken.columns[j] && purpose->metric != KNND_SPHERE)
            misplaced = table->columns[column].name;
    }
    return misplaced == NULL ||
           COMPLAIN("%s: column '%s' is not where the index has it, and no column is called '%s'; "
                    "choose them by --columns",
                    table->input.name, misplaced, absent != NULL ? absent : misplaced);
}

/* ---- Angles ---- */

static bool check_metric(const struct table *table, const struct purpose *purpose,
                         const struct selection *among)
{
    return !purpose->is_metric_unsaid || !position_has_angles(table, among) ||
           COMPLAIN("%s: it has a longitude and a latitude; give --metric sphere for angles on the "
                    "sky or the Earth, or --metric euclidean to take its coordinates as flat",
                    table->input.name);
}

static bool check_frame(const struct table *table, const struct purpose *purpose)
{
    enum sky_frame frame = frame_of_index(purpose);
    if (frame == FRAMES || table->taken.count < 2)
        return true;
    const struct meaning *first = &table->columns[table->taken.columns[0]].meaning;
    const struct meaning *second = &table->columns[table->taken.columns[1]].meaning;
    if (!role_is_angle(first->role) || !role_is_angle(second->role) || first->frame == frame)
        return true;
    say("%s: column '%s' seems to be of another frame than the index's%s", table->input.name,
        table_name(table, 0), table->guessed ? "; --columns takes it all the same" : "");
    return !table->guessed;
}

static bool is_named_as(const struct table *table, uint32_t dimension, enum role role)
{
    const struct meaning *meaning = &table->columns[table->taken.columns[dimension]].meaning;
    return meaning->role == role || meaning->role == counterpart_of(role);
}

/* People say "lat, lon", so names count for more than the order in which they are chosen. */
static bool order_angles(struct table *table)
{
    struct listing taken = {0};
    for (uint32_t j = 0; j < table->taken.count; j++)
        columns_list(&taken, table, table->taken.columns[j]);
    if (table->taken.count != 2)
        return COMPLAIN(
            "%s: a sphere takes longitude and latitude, and columns %s are not just one "
            "such pair; choose those two by --columns",
            table->input.name, taken.text);
    if (is_named_as(table, 0, LATITUDE) && is_named_as(table, 1, LONGITUDE)) {
        uint32_t *columns = table->taken.columns, latitude = columns[0];
        columns[0] = columns[1];
        columns[1] = latitude;
        say("%s: taking '%s' as the longitude", table->input.name,
            columns_title(table, columns[0]).text);
    }
    if (is_named_as(table, 0, LONGITUDE) && is_named_as(table, 1, LATITUDE))
        table->order.is_in_doubt = false;
    for (uint32_t j = 0; j < 2; j++) {
        const struct meaning *meaning = &table->columns[table->taken.columns[j]].meaning;
        if (meaning->role == (j == 0 ? LATITUDE : LONGITUDE) && !meaning->is_vague)
            return COMPLAIN("%s: column '%s' is out of place, as longitude comes first; --columns "
                            "gives their order",
                            table->input.name, columns_title(table, table->taken.columns[j]).text);
    }
    return true;
}

/* ---- Guessing ---- */

static bool check_metric_of_all(const struct table *table, const struct purpose *purpose)
{
    struct selection all = {0};
    for (uint32_t column = 0; !table->is_cloud && column < table->width; column++) {
        if (!table->columns[column].is_left_out)
            columns_add(&all, column);
    }
    bool ok = check_metric(table, purpose, &all);
    free(all.columns);
    return ok;
}

/* Rows to match have no position, and the ids of other tables are categories. Beside coordinates,
 * words are a name; beside values to match, they are as likely a category. */
static bool take_values(struct table *table, const struct purpose *purpose)
{
    struct listing words = {0};
    for (uint32_t column = 0; column < table->width; column++) {
        const struct column *each = &table->columns[column];
        bool is_unnamed = each->name != NULL && *each->name == '\0';
        if (each->meaning.is_own_identifier || each->is_component)
            coordinates_leave_out(table, column);
        else if (each->content != CONTENT_NUMBERS && each->content != CONTENT_NOTHING &&
                 each->content != CONTENT_OPAQUE && !each->is_left_out && !is_unnamed)
            columns_list(&words, table, column);
    }
    position_leave_out_kept(table, purpose->dimensions);
    columns_note_empty(table);
    return words.length == 0 || purpose->dimensions > 0 ||
           COMPLAIN("%s: only integers can be matched, but there is text in column %s; give "
                    "categories integer codes, or choose by --columns",
                    table->input.name, words.text);
}

static bool guess(struct table *table, const struct purpose *purpose)
{
    if (take_namesakes(table, purpose))
        return true;
    /* By itself, a header does not tell names from numbers; nor does it matter. */
    if (table->rows == 0 && purpose->dimensions > 0 && table->taken.count > purpose->dimensions) {
        table->taken.count = purpose->dimensions;
        table->guessed = false;
        return true;
    }
    enum sky_frame frame = frame_of_index(purpose);
    bool ok = purpose->type == KNND_I64
                  ? take_values(table, purpose)
                  : check_metric_of_all(table, purpose) &&
                        position_take(table, purpose, frame != FRAMES ? frame : USUAL);
    return ok &&
           (table->taken.count > 0 ||
            COMPLAIN("%s: found no column of numbers to take as coordinates, other than any "
                     "identifiers; --columns chooses some, and lines of text need knn load --dtype "
                     "text, and then knn match",
                     table->input.name)) &&
           check_places(table, purpose);
}

/* ---- Settling ---- */

/* An index keeps the names of its columns, and results have those of the kept ones. */
static bool check_names(const struct table *table, const struct selection *selection)
{
    for (uint32_t i = 0; i < selection->count; i++) {
        const struct column *column = &table->columns[selection->columns[i]];
        if (column->has_undecoded_name)
            return COMPLAIN("%s: the name of column %u, '%s', " NOT_UTF8, table->input.name,
                            selection->columns[i], column->name);
    }
    return true;
}

static const char *heading(const struct listing *list, const char *words)
{
    return list->length > 0 ? words : "";
}

static void announce(const struct table *table, bool is_sphere)
{
    bool is_plain = table->taken.count == table->width && table->columns[0].name == NULL;
    if (is_plain && !table->is_text && !is_sphere)
        return;
    struct listing taken = {0}, labels = {0}, radii = {0}, left = {0};
    bool *is_taken = columns_mark(table, &table->taken);
    for (uint32_t j = 0; j < table->taken.count; j++) {
        uint32_t column = table->taken.columns[j];
        columns_list(&taken, table, column);
        is_taken[columns_cell_of(table, column)] = true;
    }
    for (uint32_t column = 0; column < table->width; column++) {
        if (column == table->label_column || column == table->radius_column)
            columns_list(column == table->label_column ? &labels : &radii, table, column);
        else if (!is_taken[column] && !table->columns[column].is_component)
            columns_list(&left, table, column);
    }
    free(is_taken);
    say("%s: taking columns %s%s%s%s%s%s%s%s", table->input.name, taken.text,
        is_sphere ? " as longitude and latitude" : "", heading(&labels, "; ids from "), labels.text,
        heading(&radii, "; radii from "), radii.text, heading(&left, "; leaving out "), left.text);
}

static knnd_dtype type_of(const struct table *table)
{
    for (uint32_t j = 0; j < table->taken.count; j++) {
        if (!table->columns[table->taken.columns[j]].is_narrow)
            return KNND_F64;
    }
    return table->is_scaled ? KNND_F64 : KNND_F32;
}

bool coordinates_settle(struct table *table, const struct purpose *purpose)
{
    if (table->width == 0) {
        table->taken.count = purpose->dimensions;
        table->type = purpose->type != 0 ? purpose->type : KNND_F64;
        return true;
    }
    table->is_sphere = purpose->metric == KNND_SPHERE;
    bool are_points = purpose->type == 0 || dtype_is_real(purpose->type);
    if ((table->guessed && !guess(table, purpose)) || !check_names(table, &table->kept) ||
        (!dtype_is_textual(purpose->type) && !check_names(table, &table->taken)))
        return false;
    if (are_points && !(check_metric(table, purpose, &table->taken) &&
                        (!table->is_sphere || order_angles(table)) && check_frame(table, purpose) &&
                        units_settle(table, purpose)))
        return false;
    if (table->guessed)
        announce(table, table->is_sphere);
    table->if_missing = purpose->if_missing;
    table->type = purpose->type != 0 ? purpose->type : type_of(table);
    return true;
}
