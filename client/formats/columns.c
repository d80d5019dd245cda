#include "client/formats/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/format.h"

#define AMBIGUOUS (NO_COLUMN - 1)

struct column_title columns_title(const struct table *table, uint32_t column)
{
    struct column_title title;
    const char *name = table->columns[column].name;
    if (name != NULL && *name != '\0')
        snprintf(title.text, sizeof title.text, "%s", name);
    else
        snprintf(title.text, sizeof title.text, "%u", column);
    return title;
}

void name_list_add(struct name_list *list, const struct table *table, uint32_t column)
{
    const size_t full = sizeof list->text - sizeof(struct column_title) - sizeof ", , ...";
    if (list->length >= full)
        return;
    list->length += (size_t)sprintf(list->text + list->length, "%s%s", list->length > 0 ? ", " : "",
                                    columns_title(table, column).text);
    if (list->length >= full)
        memcpy(list->text + list->length, ", ...", sizeof ", ...");
}

static uint32_t find_by(const struct table *table, const char *name,
                        int (*compare)(const char *, const char *))
{
    uint32_t found = NO_COLUMN;
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].name != NULL && compare(table->columns[column].name, name) == 0)
            found = found == NO_COLUMN ? column : AMBIGUOUS;
    }
    return found;
}

uint32_t columns_find_name(const struct table *table, const char *name)
{
    if (*name == '\0')
        return NO_COLUMN;
    char *normal = table_make_name(name);
    uint32_t found = find_by(table, normal, strcmp);
    if (found == NO_COLUMN)
        found = find_by(table, normal, strcasecmp);
    free(normal);
    return found;
}

uint32_t columns_find(const struct table *table, const char *word)
{
    uint32_t column = columns_find_name(table, word);
    if (column != NO_COLUMN || *word == '\0' || !is_all_digits(word))
        return column;
    unsigned long number = strtoul(word, NULL, 10);
    return number < table->width ? (uint32_t)number : NO_COLUMN;
}

bool columns_require(const struct table *table, const char *word, uint32_t *column)
{
    *column = columns_find(table, word);
    if (*column == AMBIGUOUS)
        return COMPLAIN("%s: several columns are called '%s'; give the number of one, from 0",
                        table->input.name, word);
    if (*column != NO_COLUMN)
        return true;
    struct name_list all = {0};
    bool is_undecoded = false;
    for (uint32_t each = 0; each < table->width; each++) {
        name_list_add(&all, table, each);
        is_undecoded |= table->columns[each].has_undecoded_name;
    }
    return COMPLAIN("%s: there is no column '%s'; its columns are %s%s", table->input.name, word,
                    all.text, is_undecoded ? "; its header " NOT_UTF8 : "");
}

void columns_add(struct column_list *chosen, uint32_t column)
{
    chosen->columns = grow_array(chosen->columns, chosen->count, sizeof column);
    chosen->columns[chosen->count++] = column;
}

bool *columns_mark(const struct table *table, const struct column_list *chosen)
{
    bool *marks = allocate(table->width, sizeof *marks);
    for (uint32_t i = 0; i < chosen->count; i++)
        marks[chosen->columns[i]] = true;
    return marks;
}

/* Adds name[0], name[1] and so on. Returns whether there were any. */
static bool take_array(const struct table *table, const char *word, struct column_list *chosen)
{
    size_t length = strlen(word), before = chosen->count;
    for (uint32_t column = 0; column < table->width; column++) {
        const char *name = table->columns[column].name;
        if (name != NULL && strncasecmp(name, word, length) == 0 && name[length] == '[')
            columns_add(chosen, column);
    }
    return chosen->count > before;
}

char *columns_next_word(char **list)
{
    char *text = strsep(list, ",");
    text += strspn(text, " ");
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    return text;
}

bool columns_add_list(const struct table *table, const char *list, struct column_list *chosen)
{
    char *words = must(strdup(list)), *rest = words;
    bool ok = true;
    while (ok && rest != NULL) {
        const char *word = columns_next_word(&rest);
        uint32_t column;
        if (columns_find(table, word) == NO_COLUMN && take_array(table, word, chosen))
            continue;
        if ((ok = columns_require(table, word, &column)))
            columns_add(chosen, column);
    }
    free(words);
    return ok;
}

/* ---- The columns that the options name ---- */

/* Sets a column's meaning. In a column of text, a name such as long_name is unlikely to be about a
 * longitude. */
static void interpret(struct column *column)
{
    struct meaning *meaning = &column->meaning;
    *meaning = vocabulary_interpret(column->name);
    bool has_values = column->content == CONTENT_NUMBERS || column->content == CONTENT_ANGLES;
    bool could_have = column->content == CONTENT_TEXT || column->content == CONTENT_EMPTY;
    bool is_in_list = column->is_component && column->role_of_cells == NO_ROLE;
    if (is_in_list || (!has_values && (!could_have || meaning->is_qualified)))
        meaning->role = NO_ROLE;
    bool is_unnamed = meaning->role == NO_ROLE || meaning->is_vague;
    if (column->role_of_cells != NO_ROLE && (is_unnamed || column->is_component)) {
        meaning->role = column->role_of_cells;
        meaning->is_qualified |= is_unnamed;
        meaning->is_vague = false;
        meaning->frame = DEFAULT_FRAME;
    }
}

void columns_note_empty(struct table *table)
{
    for (uint32_t column = 0; column < table->width; column++) {
        if (table->columns[column].content == CONTENT_EMPTY && !table->columns[column].is_excluded)
            columns_add(&table->empty, column);
    }
}

static void take_numbers(struct table *table)
{
    for (uint32_t column = 0; column < table->width; column++) {
        struct column *each = &table->columns[column];
        each->is_excluded = column == table->label_column || column == table->radius_column;
        if (each->content == CONTENT_NUMBERS && !each->is_excluded && !each->is_component)
            columns_add(&table->coords, column);
    }
}

/* Replaces each column of vectors by their components. */
static void take_components(struct table *table)
{
    const struct column_list cells = table->coords;
    table->coords = (struct column_list){0};
    for (uint32_t j = 0; j < cells.count; j++) {
        uint32_t cell = cells.columns[j], before = table->coords.count;
        bool has_vectors = table->columns[cell].content == CONTENT_VECTORS;
        for (uint32_t column = cell + 1; has_vectors && column < table->width; column++) {
            if (columns_cell_of(table, column) == cell)
                columns_add(&table->coords, column);
        }
        if (table->coords.count == before)
            columns_add(&table->coords, cell);
    }
    free(cells.columns);
}

static bool check_readable(const struct table *table, uint32_t column)
{
    return table->columns[column].content != CONTENT_OPAQUE ||
           COMPLAIN("%s: column %s holds neither real numbers nor text", table->input.name,
                    columns_title(table, column).text);
}

static bool take_one(const struct table *table, const char *word, uint32_t *column)
{
    return word == NULL || (columns_require(table, word, column) && check_readable(table, *column));
}

static bool take_list(const struct table *table, const char *list, struct column_list *chosen)
{
    bool ok = columns_add_list(table, list, chosen);
    for (uint32_t i = 0; ok && i < chosen->count; i++)
        ok = check_readable(table, chosen->columns[i]);
    return ok;
}

static bool take_coordinates(struct table *table, const struct hints *hints)
{
    const char *list = hints->columns;
    table->guessed = list == NULL;
    if (list == NULL || (strcmp(list, "all") == 0 && !hints->is_free_text &&
                         columns_find_name(table, list) == NO_COLUMN)) {
        take_numbers(table);
        if (!table->guessed)
            columns_note_empty(table);
        return table->guessed || table->coords.count > 0 ||
               COMPLAIN("%s: it has no column of numbers", table->input.name);
    }
    if (!take_list(table, list, &table->coords))
        return false;
    take_components(table);
    /* One name for a sphere's two columns does not tell their order. */
    table->order.is_unknown = strchr(list, ',') == NULL;
    return true;
}

bool columns_choose(struct table *table, const struct table_options *options)
{
    for (uint32_t column = 0; column < table->width; column++)
        interpret(&table->columns[column]);
    return take_one(table, options->labels, &table->label_column) &&
           take_one(table, options->radii, &table->radius_column) &&
           (options->kept == NULL || take_list(table, options->kept, &table->kept)) &&
           take_coordinates(table, &options->hints);
}
