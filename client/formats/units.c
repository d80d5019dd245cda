/* The units of a table's coordinates and radii, and the factors that convert them. */
#include <math.h>
#include <stdio.h>

#include "base/earth.h"
#include "base/text.h"
#include "client/formats/columns.h"
#include "client/formats/format.h"

#define WRAPPING " \t[]()\"'"

char *unit_copy(const char *text)
{
    text += strspn(text, WRAPPING);
    text += strncasecmp(text, "decimal ", strlen("decimal ")) == 0 ? strlen("decimal ") : 0;
    size_t length = strlen(text);
    while (length > 0 && strchr(WRAPPING, text[length - 1]) != NULL)
        length--;
    if (strspn(text, "-") >= length)
        return NULL;
    char *copy = must(strndup(text, length));
    text_make_plain(copy);
    return copy;
}

/* Whether a unit can be a distance on the Earth. A megaparsec cannot, and "nm" there is a nautical
 * mile. */
static bool suits_earth(const struct unit_def *unit)
{
    return unit->kind == UNIT_ANGLE ||
           (unit->kind == UNIT_LENGTH && unit->size >= 1e-3 && unit->size <= 2e3);
}

/* The factor from one unit to another, or NaN if there is none. It is 1 if either is NULL. */
static double factor(const char *from, const char *to, bool is_on_earth)
{
    const struct unit_def *source = vocabulary_find_unit(from), *target = vocabulary_find_unit(to);
    if (source == NULL || target == NULL) /* case counts, as in mJy and MJy */
        return from == NULL || to == NULL || strcmp(from, to) == 0 ? 1 : NAN;
    if (is_on_earth ? !suits_earth(source) : source->kind != target->kind)
        return NAN;
    double ratio = source->size / target->size, degree = EARTH_RADIUS * M_PI / 180;
    if (source->kind == target->kind)
        return ratio;
    return source->kind == UNIT_LENGTH ? ratio / degree : ratio * degree;
}

static bool is_hours(const char *unit)
{
    return unit_is_hours(vocabulary_find_unit(unit));
}

/* ---- The units of the columns ---- */

static bool ignores_units(const struct table *table)
{
    return table->given_units != NULL && strcmp(table->given_units, "none") == 0;
}

/* Returns a column's unit, or NULL. The end of a name counts only for a position or a radius: the m
 * of mass_m need not be a unit. */
static const char *unit_of(const struct table *table, uint32_t column)
{
    const struct column *each = &table->columns[column];
    bool is_measure = each->meaning.role != NO_ROLE || column == table->radius_column;
    if (ignores_units(table))
        return NULL;
    if (each->unit != NULL)
        return each->unit;
    return is_measure && each->meaning.unit != NULL ? each->meaning.unit->name : NULL;
}

static enum axis_role role_of_coordinate(const struct table *table, uint32_t dimension)
{
    if (table->is_sphere)
        return dimension == 0 ? LONGITUDE : LATITUDE;
    return table_coordinate(table, dimension)->meaning.role;
}

static uint32_t count_items(const char *list)
{
    uint32_t count = 1;
    for (; *list != '\0'; list++)
        count += *list == ',';
    return count;
}

/* Copies the nth unit of a comma-separated list, as unit_copy() does. A single unit stands for
 * all. */
static char *copy_item(const char *list, uint32_t nth)
{
    for (const char *comma; nth > 0 && (comma = strchr(list, ',')) != NULL; nth--)
        list = comma + 1;
    char *item = must(strndup(list, strcspn(list, ","))), *unit = unit_copy(item);
    free(item);
    return unit;
}

static bool take_given_units(struct table *table)
{
    const char *given = table->given_units;
    if (given == NULL || ignores_units(table))
        return true;
    uint32_t count = count_items(given);
    if (count != 1 && count != table->coords.count)
        return COMPLAIN("%s: it has %u coordinates, but --column-units has %u units",
                        table->input.name, table->coords.count, count);
    for (uint32_t j = 0; j < table->coords.count; j++) {
        struct column *column = table_coordinate(table, j);
        free(column->unit);
        column->unit = copy_item(given, j);
        /* Hours for both are meant for the longitude. */
        if (role_of_coordinate(table, j) == LATITUDE && is_hours(column->unit)) {
            free(column->unit);
            column->unit = unit_copy("deg");
        }
    }
    return true;
}

/* ---- The unit to convert them to ---- */

/* A coordinate's unit as an index stores it, or "". */
static const char *spelling_of(const struct table *table, uint32_t dimension)
{
    const char *unit = unit_of(table, table->coords.columns[dimension]);
    const struct unit_def *known = vocabulary_find_unit(unit);
    if (unit_is_hours(known))
        return role_of_coordinate(table, dimension) == LONGITUDE ? "deg" : unit;
    return known != NULL ? known->name : unit != NULL ? unit : "";
}

/* Whether the coordinates are a position whose columns can all be converted to the first's unit.
 * Features, such as a height in metres and a width in centimetres, keep their own scales. */
static bool takes_first_unit(const struct table *table)
{
    const char *first = unit_of(table, table->coords.columns[0]);
    bool takes = true;
    for (uint32_t j = 0; takes && j < table->coords.count; j++) {
        const struct column *column = table_coordinate(table, j);
        bool is_position = column->meaning.role != NO_ROLE || column->meaning.is_height ||
                           table->first_axis != NO_COLUMN;
        takes =
            strcmp(spelling_of(table, j), spelling_of(table, 0)) == 0 ||
            (is_position && !isnan(factor(unit_of(table, table->coords.columns[j]), first, false)));
    }
    return takes;
}

static void choose_unit(struct table *table)
{
    struct buffer units = {0};
    for (uint32_t j = 0, count = takes_first_unit(table) ? 1 : table->coords.count; j < count;
         j++) {
        buffer_add(&units, ",", j > 0);
        buffer_add(&units, spelling_of(table, j), strlen(spelling_of(table, j)));
    }
    if (units.size <= MAX_UNIT_LENGTH)
        memcpy(table->unit, units.bytes, units.size);
    free(units.bytes);
}

static bool refuse_unit(const struct table *table, uint32_t column, const char *wanted)
{
    return COMPLAIN(
        "%s: column '%s' is in '%s', which cannot be converted to %s; if that is wrong, "
        "give %s",
        table->input.name, columns_title(table, column).text, unit_of(table, column), wanted,
        column == table->radius_column ? "--column-units none" : "--column-units");
}

/* The base of a sexagesimal angle that does not show its own. A file's "deg" proves nothing:
 * catalogues say it of right ascensions in hours too. */
static enum angle_base base_of(const struct table *table, uint32_t dimension)
{
    const struct column *column = table_coordinate(table, dimension);
    const char *unit = unit_of(table, table->coords.columns[dimension]);
    bool is_degrees = unit != NULL && factor(unit, "deg", false) == 1;
    bool is_explicit = table->given_units != NULL || column->meaning.unit != NULL;
    if (is_hours(unit))
        return BASE_HOURS;
    if (role_of_coordinate(table, dimension) == LATITUDE || (is_degrees && is_explicit))
        return BASE_DEGREES;
    if (column->meaning.is_in_hours)
        return is_degrees ? BASE_UNKNOWN : BASE_HOURS;
    return is_degrees || column->meaning.role != NO_ROLE ? BASE_DEGREES : BASE_UNKNOWN;
}

static bool resolve_coordinate(struct table *table, uint32_t dimension)
{
    uint32_t column = table->coords.columns[dimension];
    char *wanted = copy_item(table->unit, dimension);
    struct unit_conversion *conversion = &table->conversions[dimension];
    *conversion = (struct unit_conversion){
        .scale = factor(unit_of(table, column), wanted, false),
        .degree = factor("deg", wanted, false),
        .base = base_of(table, dimension),
    };
    if (role_is_angle(role_of_coordinate(table, dimension)) && !isnan(conversion->degree))
        conversion->role = role_of_coordinate(table, dimension);
    table->is_scaled |= conversion->scale != 1;
    bool ok = !isnan(conversion->scale) || refuse_unit(table, column, wanted);
    free(wanted);
    return ok;
}

static bool resolve_radii(struct table *table, const struct coordinate_spec *spec)
{
    uint32_t column = table->radius_column;
    const char *unit = unit_of(table, column), *wanted = *table->unit != '\0' ? table->unit : NULL;
    if (table->is_sphere && spec->distance_unit != NULL)
        wanted = spec->distance_unit;
    bool is_product = spec->metric == KNND_DOT; /* and so not in the coordinates' unit */
    wanted = is_product ? NULL : wanted;
    /* A radius_m beside a plain x and y is ordinary, but not a file that states only that unit. */
    if (wanted == NULL && unit != NULL && unit == table->columns[column].unit)
        return refuse_unit(table, column,
                           is_product ? "an inner product" : "the coordinates, which have no unit");
    table->radius_scale = factor(unit, wanted, table->is_sphere);
    return !isnan(table->radius_scale) || refuse_unit(table, column, wanted);
}

bool units_resolve(struct table *table, const struct coordinate_spec *spec)
{
    if (!take_given_units(table))
        return false;
    if (table->is_sphere || spec->unit != NULL)
        snprintf(table->unit, sizeof table->unit, "%s", table->is_sphere ? "deg" : spec->unit);
    else
        choose_unit(table);
    table->conversions = allocate(table->coords.count, sizeof *table->conversions);
    for (uint32_t j = 0; j < table->coords.count; j++) {
        if (!resolve_coordinate(table, j))
            return false;
    }
    if (table->conversions[0].base == BASE_HOURS)
        table->order.is_unknown = false;
    return table->radius_column == NO_COLUMN || resolve_radii(table, spec);
}
