#include "client/cli/table/units.h"

#include <math.h>

#include "client/cli/table/columns.h"
#include "proto/text.h"
#include "proto/wire.h"

#define WRAPPING " \t[]()\"'"
#define LONGEST_UNIT 63 /* that an index keeps */

char *units_copy(const char *text)
{
    text += strspn(text, WRAPPING);
    size_t length = strlen(text);
    while (length > 0 && strchr(WRAPPING, text[length - 1]) != NULL)
        length--;
    if (strspn(text, "-") >= length)
        return NULL;
    char *copy = must(strndup(text, length));
    text_make_plain(copy);
    return copy;
}

/* What a value in one unit is multiplied by to be in the other, or NaN. No unit is like any. */
static double factor(const char *from, const char *to, bool is_on_earth)
{
    const struct unit *source = names_find_unit(from), *target = names_find_unit(to);
    if (source == NULL || target == NULL)
        return from == NULL || to == NULL || strcasecmp(from, to) == 0 ? 1 : NAN;
    double ratio = source->size / target->size, degree = WIRE_EARTH_RADIUS * M_PI / 180;
    if (source->kind == target->kind)
        return ratio;
    if (!is_on_earth || source->kind == UNIT_PIXEL)
        return NAN;
    return source->kind == UNIT_LENGTH ? ratio / degree : ratio * degree;
}

static bool is_hours(const char *unit)
{
    return unit != NULL && factor(unit, "hourangle", false) == 1;
}

/* ---- What the columns have ---- */

static bool ignores_units(const struct table *table)
{
    return table->given_units != NULL && strcmp(table->given_units, "none") == 0;
}

/* Or NULL. The end of a name is a unit only for a position or a radius: mass_m need not be. */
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

static enum role role_of(const struct table *table, uint32_t dimension)
{
    if (table->is_sphere)
        return dimension == 0 ? LONGITUDE : LATITUDE;
    return table->columns[table->taken.columns[dimension]].meaning.role;
}

static bool take_given_units(struct table *table)
{
    const char *given = table->given_units;
    if (given == NULL || ignores_units(table))
        return true;
    uint32_t count = 1;
    for (const char *at = given; (at = strchr(at, ',')) != NULL; at++)
        count++;
    if (count != 1 && count != table->taken.count)
        return COMPLAIN("%s: it has %u coordinates, but --column-units has %u units",
                        table->input.name, table->taken.count, count);
    for (uint32_t j = 0; j < table->taken.count; j++) {
        struct column *column = &table->columns[table->taken.columns[j]];
        char *word = must(strndup(given, strcspn(given, ",")));
        free(column->unit);
        /* Hours for both are meant for the longitude. */
        column->unit = units_copy(role_of(table, j) == LATITUDE && is_hours(word) ? "deg" : word);
        given += count > 1 ? strlen(word) + 1 : 0;
        free(word);
    }
    return true;
}

/* ---- What they are converted to ---- */

/* That of the first coordinate, if all the others can be converted to it; or NULL. */
static const char *common_unit(const struct table *table)
{
    const char *first = table->taken.count > 0 ? unit_of(table, table->taken.columns[0]) : NULL;
    for (uint32_t j = 0; j < table->taken.count; j++) {
        if (isnan(factor(unit_of(table, table->taken.columns[j]), first, false)))
            return NULL;
    }
    const struct unit *known = names_find_unit(first);
    if (known != NULL)
        return is_hours(first) ? "deg" : known->name;
    return first != NULL && strlen(first) <= LONGEST_UNIT ? first : NULL;
}

static bool refuse_unit(const struct table *table, uint32_t column, const char *wanted)
{
    return COMPLAIN(
        "%s: column '%s' is in '%s', which cannot be converted to %s; if that is wrong, "
        "give %s",
        table->input.name, columns_title(table, column).text, unit_of(table, column), wanted,
        column == table->radius_column ? "--column-units none" : "--column-units");
}

static enum angle_base base_of(const struct column *column, enum role role, const char *unit)
{
    if (is_hours(unit))
        return BASE_HOURS;
    if (role == LATITUDE || (unit != NULL && factor(unit, "deg", false) == 1))
        return BASE_DEGREES;
    if (column->meaning.role == NO_ROLE)
        return BASE_UNKNOWN;
    return column->meaning.is_in_hours ? BASE_HOURS : BASE_DEGREES;
}

static bool settle_coordinate(struct table *table, uint32_t dimension)
{
    uint32_t column = table->taken.columns[dimension];
    const struct column *each = &table->columns[column];
    const char *unit = unit_of(table, column);
    enum role role = role_of(table, dimension);
    struct conversion *conversion = &table->conversions[dimension];
    *conversion = (struct conversion){
        .scale = factor(unit, table->unit, false),
        .degree = factor("deg", table->unit, false),
        .base = base_of(each, role, unit),
    };
    if (role_is_angle(role) && !isnan(conversion->degree))
        conversion->role = role;
    table->is_scaled |= conversion->scale != 1;
    return !isnan(conversion->scale) || refuse_unit(table, column, table->unit);
}

static bool settle_radii(struct table *table, const struct purpose *purpose)
{
    uint32_t column = table->radius_column;
    const char *unit = unit_of(table, column);
    const char *wanted =
        table->is_sphere && purpose->distance_unit != NULL ? purpose->distance_unit : table->unit;
    /* A radius_m beside a plain x and y is ordinary, but not a file that states only that unit. */
    if (wanted == NULL && unit != NULL && unit == table->columns[column].unit)
        return refuse_unit(table, column, "the coordinates, which have no unit");
    table->radius_scale = factor(unit, wanted, table->is_sphere);
    return !isnan(table->radius_scale) || refuse_unit(table, column, wanted);
}

bool units_settle(struct table *table, const struct purpose *purpose)
{
    if (!take_given_units(table))
        return false;
    table->unit = table->is_sphere        ? "deg"
                  : purpose->unit != NULL ? purpose->unit
                                          : common_unit(table);
    table->conversions = allocate(table->taken.count, sizeof *table->conversions);
    for (uint32_t j = 0; j < table->taken.count; j++) {
        if (!settle_coordinate(table, j))
            return false;
    }
    if (table->is_sphere && table->conversions[0].base == BASE_HOURS)
        table->order.is_in_doubt = false;
    return table->radius_column == NO_COLUMN || settle_radii(table, purpose);
}
