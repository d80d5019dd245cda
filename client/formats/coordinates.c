/* Resolves a table's coordinates: checks the columns that were chosen or guessed, fixes their
 * order and type, and tells the user of a guess. */
#include "client/formats/columns.h"

/* ---- Angles ---- */

/* Refuses an angle whose minutes or hemisphere seem to be in the next column. */
static bool check_whole_angles(const struct table *table)
{
    for (uint32_t j = 0; j < table->coords.count; j++) {
        uint32_t column = table->coords.columns[j];
        const struct column *each = &table->columns[column], *next = each + 1;
        enum axis_role role = each->meaning.role;
        if (role_is_angle(role) && each->content == CONTENT_NUMBERS && column + 1 < table->width &&
            (next->hemispheres == role || (each->is_integral && next->meaning.role == role)))
            return COMPLAIN("%s: column '%s' seems to go on in the next; join them in one cell, or "
                            "to take it as it is, choose by --columns",
                            table->input.name, columns_title(table, column).text);
    }
    return true;
}

/* Angles of another frame than the index's are an error if guessed, and a warning if chosen. */
static bool check_frame(const struct table *table, const struct coordinate_spec *spec)
{
    enum sky_frame frame = index_frame(spec);
    if (frame == NO_FRAME || table->coords.count < 2)
        return true;
    const struct meaning *first = &table_coordinate(table, 0)->meaning;
    const struct meaning *second = &table_coordinate(table, 1)->meaning;
    if (!role_is_angle(first->role) || !role_is_angle(second->role) || first->frame == frame)
        return true;
    say("%s: column '%s' seems to be of another frame than the index's%s", table->input.name,
        table_name(table, 0), table->guessed ? "; --columns takes it all the same" : "");
    return !table->guessed;
}

static bool is_named_as(const struct table *table, uint32_t dimension, enum axis_role role)
{
    const struct meaning *meaning = &table_coordinate(table, dimension)->meaning;
    return meaning->role == role || meaning->role == role_counterpart(role);
}

/* Puts the longitude first. People say "lat, lon", so names count for more than the order given. */
static bool order_angles(struct table *table)
{
    struct name_list taken = {0};
    for (uint32_t j = 0; j < table->coords.count; j++)
        name_list_add(&taken, table, table->coords.columns[j]);
    if (table->coords.count != 2)
        return COMPLAIN(
            "%s: a sphere takes longitude and latitude, and columns %s are not just one "
            "such pair; choose those two by --columns",
            table->input.name, taken.text);
    if (is_named_as(table, 0, LATITUDE) && is_named_as(table, 1, LONGITUDE)) {
        uint32_t *columns = table->coords.columns, latitude = columns[0];
        columns[0] = columns[1];
        columns[1] = latitude;
        say("%s: taking '%s' as the longitude", table->input.name,
            columns_title(table, columns[0]).text);
    }
    if (is_named_as(table, 0, LONGITUDE) && is_named_as(table, 1, LATITUDE))
        table->order.is_unknown = false;
    for (uint32_t j = 0; j < 2; j++) {
        const struct meaning *meaning = &table_coordinate(table, j)->meaning;
        if (meaning->role == (j == 0 ? LATITUDE : LONGITUDE) && !meaning->is_vague)
            return COMPLAIN("%s: column '%s' is out of place, as longitude comes first; --columns "
                            "gives their order",
                            table->input.name, columns_title(table, table->coords.columns[j]).text);
    }
    return true;
}

static bool check_angles(struct table *table, const struct coordinate_spec *spec)
{
    return coordinates_check_metric(table, spec, &table->coords) &&
           (!table->guessed || check_whole_angles(table)) &&
           (!table->is_sphere || order_angles(table)) && check_frame(table, spec);
}

/* ---- Resolving ---- */

/* Refuses names that are not UTF-8: an index stores those of its columns, and results show those of
 * kept ones. */
static bool check_names(const struct table *table, const struct column_list *list)
{
    for (uint32_t i = 0; i < list->count; i++) {
        const struct column *column = &table->columns[list->columns[i]];
        if (column->has_undecoded_name)
            return COMPLAIN("%s: the name of column %u, '%s', " NOT_UTF8, table->input.name,
                            list->columns[i], column->name);
    }
    return true;
}

static const char *heading(const struct name_list *list, const char *words)
{
    return list->length > 0 ? words : "";
}

static void report_choice(const struct table *table, bool is_sphere)
{
    bool is_plain = table->coords.count == table->width && table->columns[0].name == NULL;
    if (is_plain && !table->is_text && !is_sphere)
        return;
    struct name_list taken = {0}, labels = {0}, radii = {0}, left = {0};
    bool *is_taken = columns_mark(table, &table->coords);
    for (uint32_t j = 0; j < table->coords.count; j++) {
        uint32_t column = table->coords.columns[j];
        name_list_add(&taken, table, column);
        is_taken[columns_cell_of(table, column)] = true;
    }
    for (uint32_t column = 0; column < table->width; column++) {
        if (column == table->label_column || column == table->radius_column)
            name_list_add(column == table->label_column ? &labels : &radii, table, column);
        else if (!is_taken[column] && !table->columns[column].is_component)
            name_list_add(&left, table, column);
    }
    free(is_taken);
    say("%s: taking columns %s%s%s%s%s%s%s%s", table->input.name, taken.text,
        is_sphere ? " as longitude and latitude" : "", heading(&labels, "; ids from "), labels.text,
        heading(&radii, "; radii from "), radii.text, heading(&left, "; leaving out "), left.text);
}

static knnd_dtype type_of(const struct table *table)
{
    for (uint32_t j = 0; j < table->coords.count; j++) {
        if (!table_coordinate(table, j)->fits_float32)
            return KNND_F64;
    }
    return table->is_scaled ? KNND_F64 : KNND_F32;
}

bool coordinates_resolve(struct table *table, const struct coordinate_spec *spec)
{
    if (table->width == 0) {
        table->coords.count = spec->dimensions;
        table->type = spec->type != 0 ? spec->type : KNND_F64;
        return true;
    }
    table->is_sphere = spec->metric == KNND_SPHERE;
    bool are_points = spec->type == 0 || dtype_is_real(spec->type);
    if ((table->guessed && !coordinates_guess(table, spec)) || !check_names(table, &table->kept) ||
        (!dtype_is_textual(spec->type) && !check_names(table, &table->coords)))
        return false;
    if (are_points && !(check_angles(table, spec) && units_resolve(table, spec)))
        return false;
    if (table->guessed)
        report_choice(table, table->is_sphere);
    table->if_missing = spec->if_missing;
    table->type = spec->type != 0 ? spec->type : type_of(table);
    return true;
}
