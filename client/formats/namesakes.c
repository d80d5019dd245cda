#include "client/formats/namesakes.h"

#include <stdio.h>
#include <sys/param.h>

#include "client/formats/columns.h"
#include "client/formats/roles.h"

/* A name may be of a WKT point's axis, which only its cells showed. */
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

/* By its name, or else on a flat metric by its role. Beyond the width if there is none. */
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

/* A longer embedding has all the names of a shorter one, but cannot be compared with it. */
static bool cuts_a_vector(const struct table *table, const struct column_list *found)
{
    const char *first = table->columns[found->columns[0]].name;
    size_t stem = strlen(first) - MIN(strlen(first), strlen("[0]"));
    char next[300];
    snprintf(next, sizeof next, "%.*s[%u]", (int)stem, first, found->count);
    uint32_t column = columns_find_name(table, next);
    return strcmp(first + stem, "[0]") == 0 && column == found->columns[found->count - 1] + 1;
}

bool take_by_index_names(struct table *table, const struct coordinate_spec *spec)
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
    return columns_replace_if(has_all && !cuts_a_vector(table, &found), &table->coords, &found);
}

bool check_index_order(const struct table *table, const struct coordinate_spec *spec)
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
