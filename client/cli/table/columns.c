#include "client/cli/table/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/base/console.h"

#define TWICE (NO_COLUMN - 1)

void columns_list(struct listing *list, const struct table *table, uint32_t column)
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

uint32_t columns_find_name(const struct table *table, const char *name)
{
    if (*name == '\0')
        return NO_COLUMN;
    uint32_t exact = find_by(table, name, strcmp);
    return exact != NO_COLUMN ? exact : find_by(table, name, strcasecmp);
}

uint32_t columns_find(const struct table *table, const char *word)
{
    uint32_t column = columns_find_name(table, word);
    if (column != NO_COLUMN || *word == '\0' || word[strspn(word, "0123456789")] != '\0')
        return column;
    unsigned long number = strtoul(word, NULL, 10);
    return number < table->width ? (uint32_t)number : NO_COLUMN;
}

bool columns_demand(const struct table *table, const char *word, uint32_t *column)
{
    *column = columns_find(table, word);
    if (*column == TWICE)
        return COMPLAIN("%s: several columns are called '%s'; give the number of one, from 0",
                        table->input.name, word);
    if (*column != NO_COLUMN)
        return true;
    struct listing all = {0};
    for (uint32_t each = 0; each < table->width; each++)
        columns_list(&all, table, each);
    return COMPLAIN("%s: there is no column '%s'; its columns are %s", table->input.name, word,
                    all.text);
}

void columns_add(struct selection *selection, uint32_t column)
{
    selection->columns = grow_array(selection->columns, selection->count, sizeof column);
    selection->columns[selection->count++] = column;
}

/* The name of an array stands for name[0], name[1] and so on. */
static bool take_array(const struct table *table, const char *word, struct selection *selection)
{
    size_t length = strlen(word), before = selection->count;
    for (uint32_t column = 0; column < table->width; column++) {
        const char *name = table->columns[column].name;
        if (name != NULL && strncasecmp(name, word, length) == 0 && name[length] == '[')
            columns_add(selection, column);
    }
    return selection->count > before;
}

static char *trim(char *text)
{
    text += strspn(text, " ");
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    return text;
}

bool columns_take(const struct table *table, const char *list, struct selection *selection)
{
    char *words = must(strdup(list)), *rest = words;
    bool ok = true;
    while (ok && rest != NULL) {
        const char *word = trim(strsep(&rest, ","));
        uint32_t column;
        if (columns_find(table, word) == NO_COLUMN && take_array(table, word, selection))
            continue;
        if ((ok = columns_demand(table, word, &column)))
            columns_add(selection, column);
    }
    free(words);
    return ok;
}

static bool guess(struct table *table)
{
    table->guessed = true;
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].content == CONTENT_NUMBERS && column != table->label_column &&
            column != table->radius_column)
            columns_add(&table->taken, column);
    }
    return table->taken.count > 0 ||
           COMPLAIN("%s: found no column of numbers to take as coordinates; lines of text need "
                    "knn load --dtype text, and then knn match",
                    table->input.name);
}

static bool check_readable(const struct table *table, uint32_t column)
{
    if (column == NO_COLUMN || table->columns[column].content != CONTENT_OPAQUE)
        return true;
    struct listing it = {0};
    columns_list(&it, table, column);
    return COMPLAIN("%s: column %s holds neither real numbers nor text", table->input.name,
                    it.text);
}

static bool take_one(const struct table *table, const char *word, uint32_t *column)
{
    return word == NULL || (columns_demand(table, word, column) && check_readable(table, *column));
}

static bool take_list(const struct table *table, const char *list, struct selection *selection)
{
    bool ok = columns_take(table, list, selection);
    for (uint32_t i = 0; ok && i < selection->count; i++)
        ok = check_readable(table, selection->columns[i]);
    return ok;
}

bool columns_choose(struct table *table, const struct table_options *options)
{
    const char *coordinates = options->hints.columns;
    return take_one(table, options->labels, &table->label_column) &&
           take_one(table, options->radii, &table->radius_column) &&
           (options->kept == NULL || take_list(table, options->kept, &table->kept)) &&
           (coordinates == NULL ? guess(table) : take_list(table, coordinates, &table->taken));
}
