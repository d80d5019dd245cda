#include "client/cli/table/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/console.h"

#define TWICE (NO_COLUMN - 1)

struct listing {
    char text[400];
    size_t length;
};

static void list_column(struct listing *list, const struct table *table, uint32_t column)
{
    const size_t full = sizeof list->text - 64;
    if (list->length >= full)
        return;
    char *end = list->text + list->length;
    const char *comma = list->length > 0 ? ", " : "", *name = table->columns[column].name;
    int added = name != NULL && *name != '\0' ? sprintf(end, "%s%.48s", comma, name)
                                              : sprintf(end, "%s%u", comma, column);
    list->length += (size_t)added;
    if (list->length >= full)
        memcpy(end + added, ", ...", sizeof ", ...");
}

static uint32_t find_by(const struct table *table, const char *name,
                        int (*compare)(const char *, const char *))
{
    uint32_t found = NO_COLUMN;
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].name != NULL && compare(table->columns[column].name, name) == 0)
            found = found == NO_COLUMN ? column : TWICE;
    }
    return found;
}

static uint32_t find_name(const struct table *table, const char *name)
{
    uint32_t exact = find_by(table, name, strcmp);
    return exact != NO_COLUMN ? exact : find_by(table, name, strcasecmp);
}

static char *trim(char *text)
{
    text += strspn(text, " ");
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    return text;
}

static uint32_t find(const struct table *table, const char *word, bool by_number)
{
    if (*word == '\0')
        return NO_COLUMN;
    uint32_t column = find_name(table, word);
    if (column != NO_COLUMN || !by_number || word[strspn(word, "0123456789")] != '\0')
        return column;
    unsigned long number = strtoul(word, NULL, 10);
    return number < table->width ? (uint32_t)number : NO_COLUMN;
}

static bool demand(const struct table *table, const char *word, uint32_t *column)
{
    *column = find(table, word, true);
    if (*column == TWICE)
        return COMPLAIN("%s: several columns are called '%s'; give the number of one, from 0",
                        table->input.name, word);
    if (*column != NO_COLUMN)
        return true;
    struct listing all = {0};
    for (uint32_t each = 0; each < table->width; each++)
        list_column(&all, table, each);
    return COMPLAIN("%s: there is no column '%s'; its columns are %s", table->input.name, word,
                    all.text);
}

static bool is_beside(const struct table *table, uint32_t column)
{
    return column == table->label_column || column == table->radius_column;
}

static bool guess(struct table *table)
{
    table->guessed = true;
    table->taken = allocate(table->width, sizeof *table->taken);
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].content == CONTENT_NUMBERS && !is_beside(table, column))
            table->taken[table->dimensions++] = column;
    }
    return table->dimensions > 0 ||
           COMPLAIN("%s: found no column of numbers to take as coordinates", table->input.name);
}

static bool take(struct table *table, const char *list)
{
    table->taken = allocate(strlen(list) + 1, sizeof *table->taken);
    char *words = must(strdup(list)), *rest = words;
    bool ok = true;
    while (ok && rest != NULL)
        ok = demand(table, trim(strsep(&rest, ",")), &table->taken[table->dimensions++]);
    free(words);
    return ok;
}

bool columns_choose(struct table *table, const struct table_options *options)
{
    return (options->labels == NULL || demand(table, options->labels, &table->label_column)) &&
           (options->radii == NULL || demand(table, options->radii, &table->radius_column)) &&
           (options->columns == NULL ? guess(table) : take(table, options->columns));
}

static void leave_out(struct table *table, uint32_t column)
{
    uint32_t kept = 0;
    for (uint32_t j = 0; j < table->dimensions; j++) {
        if (table->taken[j] != column || !table->guessed)
            table->taken[kept++] = table->taken[j];
    }
    table->dimensions = kept;
}

bool columns_leave_out(struct table *table, const char *word)
{
    uint32_t column;
    bool found = demand(table, word, &column);
    leave_out(table, column);
    return found;
}

void columns_leave_out_any(struct table *table, const char *word, bool by_number)
{
    leave_out(table, find(table, word, by_number));
}

/* [column]: whether it is a coordinate. To free(). */
static bool *mark_taken(const struct table *table)
{
    bool *taken = allocate(table->width, sizeof *taken);
    for (uint32_t j = 0; j < table->dimensions; j++)
        taken[table->taken[j]] = true;
    return taken;
}

static void take_by_name(struct table *table, const char *const *names, uint32_t count)
{
    uint32_t *order = allocate(count, sizeof *order);
    bool *spare = mark_taken(table);
    bool all_found = true;
    for (uint32_t j = 0; all_found && j < count; j++) {
        order[j] = find_name(table, names[j]);
        all_found = order[j] < table->width && spare[order[j]];
        if (all_found)
            spare[order[j]] = false;
    }
    if (all_found) {
        memcpy(table->taken, order, count * sizeof *order);
        table->dimensions = count;
    }
    free(order);
    free(spare);
}

bool columns_align(struct table *table, const char *const *names, uint32_t count)
{
    take_by_name(table, names, count);
    for (uint32_t j = 0; table->dimensions == count && j < count; j++) {
        uint32_t column = find_name(table, names[j]);
        if (column < table->width && column != table->taken[j])
            return COMPLAIN(
                "%s: column '%s' is not where the index has it; give the order by --columns",
                table->input.name, names[j]);
    }
    return true;
}

static const char *heading(const struct listing *list, const char *words)
{
    return list->length > 0 ? words : "";
}

void columns_announce(const struct table *table)
{
    bool is_plain = table->dimensions == table->width && table->columns[0].name == NULL;
    if (!table->guessed || table->dimensions == 0 || is_plain)
        return;
    struct listing taken = {0}, labels = {0}, radii = {0}, left = {0};
    for (uint32_t j = 0; j < table->dimensions; j++)
        list_column(&taken, table, table->taken[j]);
    bool *is_taken = mark_taken(table);
    for (uint32_t column = 0; column < table->width; column++) {
        if (is_beside(table, column))
            list_column(column == table->label_column ? &labels : &radii, table, column);
        else if (!is_taken[column])
            list_column(&left, table, column);
    }
    free(is_taken);
    say("%s: taking columns %s%s%s%s%s%s%s", table->input.name, taken.text,
        heading(&labels, "; ids from "), labels.text, heading(&radii, "; radii from "), radii.text,
        heading(&left, "; leaving out "), left.text);
}
