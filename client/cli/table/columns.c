#include "client/cli/table/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/console.h"

#define NOWHERE UINT32_MAX
#define TWICE (UINT32_MAX - 1)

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
    uint32_t found = NOWHERE;
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].name != NULL && compare(table->columns[column].name, name) == 0)
            found = found == NOWHERE ? column : TWICE;
    }
    return found;
}

static uint32_t find_name(const struct table *table, const char *name)
{
    uint32_t exact = find_by(table, name, strcmp);
    return exact != NOWHERE ? exact : find_by(table, name, strcasecmp);
}

static char *trim(char *text)
{
    text += strspn(text, " ");
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    return text;
}

static bool take(struct table *table, const char *word)
{
    uint32_t column = *word != '\0' ? find_name(table, word) : NOWHERE;
    if (column == TWICE)
        return COMPLAIN("%s: several columns are called '%s'; give the number of one, from 0",
                        table->input.name, word);
    if (column == NOWHERE && *word != '\0' && word[strspn(word, "0123456789")] == '\0') {
        unsigned long number = strtoul(word, NULL, 10);
        column = number < table->width ? (uint32_t)number : NOWHERE;
    }
    if (column == NOWHERE) {
        struct listing all = {0};
        for (column = 0; column < table->width; column++)
            list_column(&all, table, column);
        return COMPLAIN("%s: there is no column '%s'; its columns are %s", table->input.name, word,
                        all.text);
    }
    table->taken[table->dimensions++] = column;
    return true;
}

bool columns_choose(struct table *table, const char *list)
{
    if (list == NULL) {
        table->taken = allocate(table->width, sizeof *table->taken);
        for (uint32_t column = 0; column < table->width; column++) {
            if (table->columns[column].content == CONTENT_NUMBERS)
                table->taken[table->dimensions++] = column;
        }
        return table->dimensions > 0 ||
               COMPLAIN("%s: found no column of numbers", table->input.name);
    }

    table->taken = allocate(strlen(list) + 1, sizeof *table->taken);
    char *words = must(strdup(list)), *rest = words;
    bool ok = true;
    while (ok && rest != NULL)
        ok = take(table, trim(strsep(&rest, ",")));
    free(words);
    return ok;
}

static void reorder(struct table *table, const char *const *names)
{
    uint32_t *order = allocate(table->dimensions, sizeof *order);
    bool *spare = allocate(table->width, sizeof *spare);
    for (uint32_t j = 0; j < table->dimensions; j++)
        spare[table->taken[j]] = true;

    bool all_found = true;
    for (uint32_t j = 0; all_found && j < table->dimensions; j++) {
        order[j] = find_name(table, names[j]);
        all_found = order[j] < table->width && spare[order[j]];
        if (all_found)
            spare[order[j]] = false;
    }
    if (all_found)
        memcpy(table->taken, order, table->dimensions * sizeof *order);
    free(order);
    free(spare);
}

bool columns_align(struct table *table, const char *const *names)
{
    reorder(table, names);
    for (uint32_t j = 0; j < table->dimensions; j++) {
        uint32_t column = find_name(table, names[j]);
        if (column < table->width && column != table->taken[j])
            return COMPLAIN(
                "%s: column '%s' is not where the index has it; give the order by --columns",
                table->input.name, names[j]);
    }
    return true;
}

void columns_announce(const struct table *table)
{
    struct listing taken = {0}, left = {0};
    for (uint32_t j = 0; j < table->dimensions; j++)
        list_column(&taken, table, table->taken[j]);
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].content != CONTENT_NUMBERS)
            list_column(&left, table, column);
    }
    if (left.length > 0)
        say("%s: taking columns %s; leaving out %s", table->input.name, taken.text, left.text);
    else if (table->columns[0].name != NULL)
        say("%s: taking columns %s", table->input.name, taken.text);
}
