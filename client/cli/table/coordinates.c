#include "client/cli/table/coordinates.h"

#include "client/cli/table/columns.h"
#include "client/cli/table/sky.h"

void coordinates_leave_out(struct table *table, uint32_t column)
{
    struct selection *taken = &table->taken;
    uint32_t count = 0;
    for (uint32_t j = 0; j < taken->count; j++) {
        if (taken->columns[j] != column || !table->guessed)
            taken->columns[count++] = taken->columns[j];
    }
    taken->count = count;
}

/* [column]: whether it is among them. To free(). */
static bool *mark(const struct table *table, const struct selection *selection)
{
    bool *marks = allocate(table->width, sizeof *marks);
    for (uint32_t i = 0; i < selection->count; i++)
        marks[selection->columns[i]] = true;
    return marks;
}

/* These two narrow the guess if they can, and return whether they did. */

static bool take_namesakes(struct table *table, const struct purpose *purpose)
{
    uint32_t count = purpose->dimensions, *order = allocate(count, sizeof *order);
    bool *spare = mark(table, &table->taken);
    bool found = purpose->names != NULL;
    for (uint32_t j = 0; found && j < count; j++) {
        order[j] = columns_find_name(table, purpose->names[j]);
        found = order[j] < table->width && spare[order[j]];
        if (found)
            spare[order[j]] = false;
    }
    if (found) {
        memcpy(table->taken.columns, order, count * sizeof *order);
        table->taken.count = count;
    }
    free(order);
    free(spare);
    return found;
}

/* x, y and z, in whichever order they stand. */
static bool take_the_formats(struct table *table)
{
    uint32_t axes[AXES], count = 0;
    for (unsigned axis = 1; axis <= AXES; axis++) {
        for (uint32_t j = 0; count < AXES && j < table->taken.count; j++) {
            if (table->columns[table->taken.columns[j]].axis == axis)
                axes[count++] = table->taken.columns[j];
        }
    }
    if (count > 0) {
        memcpy(table->taken.columns, axes, count * sizeof *axes);
        table->taken.count = count;
    }
    return count > 0;
}

/* Only if that leaves just enough, because coordinates can be kept too. */
static void leave_out_kept(struct table *table, uint32_t dimensions)
{
    bool *kept = mark(table, &table->kept);
    uint32_t others = 0;
    for (uint32_t j = 0; j < table->taken.count; j++)
        others += !kept[table->taken.columns[j]];
    free(kept);
    for (uint32_t i = 0; others == dimensions && i < table->kept.count; i++)
        coordinates_leave_out(table, table->kept.columns[i]);
}

/* A file of y,x_m must not be matched against an index of x,y. */
static bool check_order(const struct table *table, const struct purpose *purpose)
{
    if (purpose->names == NULL || table->taken.count != purpose->dimensions)
        return true;
    const char *misplaced = NULL, *absent = NULL;
    for (uint32_t j = purpose->dimensions; j-- > 0;) {
        uint32_t column = columns_find_name(table, purpose->names[j]);
        if (column >= table->width || table->columns[column].content != CONTENT_NUMBERS)
            absent = purpose->names[j];
        else if (column != table->taken.columns[j])
            misplaced = purpose->names[j];
    }
    return misplaced == NULL ||
           COMPLAIN("%s: column '%s' is not where the index has it, and no column of numbers is "
                    "called '%s'; choose them by --columns",
                    table->input.name, misplaced, absent != NULL ? absent : misplaced);
}

static bool narrow(struct table *table, const struct purpose *purpose)
{
    if (take_namesakes(table, purpose) || (purpose->is_sphere && sky_take(table, purpose->names)))
        return true;
    /* By itself, a header does not tell names from numbers; nor does it matter. */
    if (table->rows == 0 && purpose->dimensions > 0 && table->taken.count > purpose->dimensions) {
        table->taken.count = purpose->dimensions;
        return true;
    }
    table->takes_all = !take_the_formats(table);
    if (table->takes_all && purpose->dimensions > 0)
        leave_out_kept(table, purpose->dimensions);
    return check_order(table, purpose);
}

static const char *heading(const struct listing *list, const char *words)
{
    return list->length > 0 ? words : "";
}

static void announce(const struct table *table, bool is_sphere)
{
    bool is_plain = table->taken.count == table->width && table->columns[0].name == NULL;
    if (table->taken.count == 0 || (is_plain && !table->is_text && !is_sphere))
        return;
    struct listing taken = {0}, labels = {0}, radii = {0}, left = {0};
    for (uint32_t j = 0; j < table->taken.count; j++)
        columns_list(&taken, table, table->taken.columns[j]);
    bool *is_taken = mark(table, &table->taken);
    for (uint32_t column = 0; column < table->width; column++) {
        if (column == table->label_column || column == table->radius_column)
            columns_list(column == table->label_column ? &labels : &radii, table, column);
        else if (!is_taken[column])
            columns_list(&left, table, column);
    }
    free(is_taken);
    say("%s: taking columns %s%s%s%s%s%s%s%s", table->input.name, taken.text,
        is_sphere ? " as longitude and latitude" : "", heading(&labels, "; ids from "), labels.text,
        heading(&radii, "; radii from "), radii.text, heading(&left, "; leaving out "), left.text);
}

/* Beside coordinates, words are a name. Beside values to match, they are as likely a category. */
static bool check_no_words(const struct table *table)
{
    struct listing words = {0};
    for (uint32_t column = 0; column < table->width; column++) {
        const struct column *each = &table->columns[column];
        bool is_unnamed = each->name != NULL && *each->name == '\0';
        if (each->content == CONTENT_TEXT && column != table->label_column && !is_unnamed)
            columns_list(&words, table, column);
    }
    return words.length == 0 ||
           COMPLAIN("%s: only integers can be matched, but there is text in column %s; give "
                    "categories integer codes, or choose by --columns",
                    table->input.name, words.text);
}

static knnd_dtype type_of(const struct table *table)
{
    for (uint32_t j = 0; j < table->taken.count; j++) {
        if (!table->columns[table->taken.columns[j]].is_narrow)
            return KNND_F64;
    }
    return KNND_F32;
}

bool coordinates_settle(struct table *table, const struct purpose *purpose)
{
    if (table->width == 0) {
        table->taken.count = purpose->dimensions;
        table->type = purpose->type != 0 ? purpose->type : KNND_F64;
        return true;
    }
    if (table->guessed && purpose->type == KNND_I64 && purpose->dimensions == 0 &&
        !check_no_words(table))
        return false;
    if (table->guessed && !narrow(table, purpose))
        return false;
    if (purpose->is_sphere && !sky_check(table, purpose->names))
        return false;
    if (table->guessed)
        announce(table, purpose->is_sphere);
    table->if_missing = purpose->if_missing;
    table->type = purpose->type != 0 ? purpose->type : type_of(table);
    return true;
}
