/* Infers what each column of delimited text holds: numbers, angles, vectors or text. */
#include <stdio.h>

#include "client/formats/text/csv.h"

/* After this many numbers, a column needs no further look. */
#define ENOUGH_NUMBERS 64
/* A vector's name is cut to this, so that the names of 4,096 components fit an index. */
#define MAX_STEM_LENGTH 48

enum content infer_cell_type(const char *text)
{
    struct angle angle;
    if (angle_parse(text, &angle) && angle.is_distinct)
        return CONTENT_ANGLES;
    return vector_cell_detect(text) ? CONTENT_VECTORS : CONTENT_TEXT;
}

/* ---- Contents ---- */

/* Counts of one column's cells. */
struct column_stats {
    size_t cells[CELL_NUMBER + 1];
    size_t angles, vectors, positions, north_south, east_west; /* kinds of CELL_TEXT */
    enum axis_role role;                                       /* shown by some angle */
    bool has_fractions;
};

/* Whether the text has two numbers or more with a fraction each, unlike a date or a version. */
static bool has_coordinates(const char *text)
{
    unsigned found = 0;
    while (found < 2 && (text = strpbrk(text, DIGITS)) != NULL) {
        size_t whole = strspn(text, DIGITS), length = strspn(text, DIGITS ".");
        found += length > whole + 1 && whole + 1 + strspn(text + whole + 1, DIGITS) == length;
        text += length;
    }
    return found == 2;
}

static void count_cell(struct column_stats *stats, const char *text, struct notation notation)
{
    struct angle angle;
    enum cell cell = cell_classify(text, notation);
    enum content content = cell == CELL_TEXT ? infer_cell_type(text) : CONTENT_NUMBERS;
    stats->cells[cell]++;
    stats->has_fractions |= cell == CELL_NUMBER && text[strspn(text, "+-" DIGITS)] != '\0';
    stats->vectors += content == CONTENT_VECTORS;
    if (content == CONTENT_ANGLES && angle_parse(text, &angle)) {
        stats->angles++;
        stats->role = angle.role != NO_ROLE ? angle.role : stats->role;
        stats->positions += angle.role == LATITUDE || angle.is_declination;
    } else if (content == CONTENT_TEXT) {
        stats->positions += has_coordinates(text);
        stats->north_south += strcmp(text, "N") == 0 || strcmp(text, "S") == 0;
        stats->east_west += strcmp(text, "E") == 0 || strcmp(text, "W") == 0;
    }
}

static bool has_a_number(const struct text_records *records, const struct dialect *dialect)
{
    bool found = false;
    for (size_t column = 0; !found && column < dialect->width; column++)
        found = cell_classify(records_cell(records, column), dialect->notation) >= CELL_MALFORMED ||
                infer_cell_type(records_cell(records, column)) != CONTENT_TEXT;
    return found;
}

/* Types a column by its majority, as a few names look like numbers and a few numbers are damaged. A
 * doubtful one is numbers: its other cells are then errors, and nothing is left out unnoticed. */
static enum content content_of(const struct column_stats *seen)
{
    size_t numbers = seen->cells[CELL_NUMBER] + seen->cells[CELL_MALFORMED];
    size_t others = seen->angles + seen->vectors, words = seen->cells[CELL_TEXT] - others;
    if (words > 3 * (numbers + others))
        return CONTENT_TEXT;
    if (others > 3 * numbers)
        return seen->angles > seen->vectors ? CONTENT_ANGLES : CONTENT_VECTORS;
    return numbers + seen->cells[CELL_MISSING] > 0 ? CONTENT_NUMBERS : CONTENT_EMPTY;
}

static void set_type(struct column *column, enum content content, const struct column_stats *seen)
{
    size_t texts = seen->cells[CELL_TEXT];
    column->content = content;
    column->is_integral = !seen->has_fractions;
    /* Declinations need not all have a sign. */
    column->has_positions = seen->positions > (content == CONTENT_ANGLES ? 0 : texts / 2);
    column->role_of_cells = content != CONTENT_TEXT ? seen->role : NO_ROLE;
    column->hemispheres = texts == 0                   ? NO_ROLE
                          : seen->north_south == texts ? LATITUDE
                          : seen->east_west == texts   ? LONGITUDE
                                                       : NO_ROLE;
}

size_t infer_column_types(struct table *table, const struct dialect *dialect,
                          const struct hints *hints, uint64_t first_line)
{
    struct column_stats *seen = allocate(table->width, sizeof *seen);
    size_t rows = 0;
    struct text_sample sample;
    sample_open(&sample, &table->input, dialect->delimiter, hints);
    records_skip_to(&sample.records, first_line);
    while (sample_next(&sample, first_line > 0 ? SIZE_MAX : HEAD_RECORDS)) {
        bool fits = sample.records.count == table->width;
        if (first_line == 0 && !(fits && has_a_number(&sample.records, dialect)))
            continue;
        rows++;
        for (uint32_t column = 0; fits && column < table->width; column++) {
            if (seen[column].cells[CELL_NUMBER] < ENOUGH_NUMBERS + seen[column].cells[CELL_TEXT])
                count_cell(&seen[column], records_cell(&sample.records, column), dialect->notation);
        }
    }
    sample_close(&sample);
    for (uint32_t column = 0; column < table->width; column++)
        set_type(&table->columns[column], rows > 0 ? content_of(&seen[column]) : CONTENT_NUMBERS,
                 &seen[column]);
    free(seen);
    return rows;
}

/* ---- Vectors ---- */

static bool add_component(struct table *table, uint32_t cell, const struct vector_cell *vector,
                          uint32_t nth)
{
    struct column *added = table_add_column(table);
    if (added == NULL)
        return false;
    const struct column *whole = &table->columns[cell];
    char stem[MAX_STEM_LENGTH + 1], name[2 * MAX_STEM_LENGTH];
    if (whole->name != NULL)
        snprintf(stem, sizeof stem, "%s", whole->name);
    else
        snprintf(stem, sizeof stem, "%u", cell);
    if (vector->is_point)
        snprintf(name, sizeof name, "%s.%c", stem, "xyz"[nth]);
    else
        snprintf(name, sizeof name, "%s[%u]", stem, nth);
    *added = (struct column){
        .name = table_make_name(name),
        .unit = whole->unit != NULL ? must(strdup(whole->unit)) : NULL,
        .cell = cell,
        .component = nth,
        .components = (uint32_t)vector_cell_length(vector),
        .is_component = true,
        .has_undecoded_name = whole->has_undecoded_name,
    };
    if (vector->is_point)
        added->role_of_cells = (vector->is_geographic && nth < 2 ? LONGITUDE : X_AXIS) + nth;
    return true;
}

/* Adds a column's components, by its first cell that has two values or more. That cell may be
 * damaged after those, which reading will then report. */
static bool split_vectors(struct table *table, uint32_t column, struct text_sample *sample)
{
    struct vector_cell vector = {0};
    bool is_detected = table->columns[column].content == CONTENT_VECTORS, found = false;
    while (!found && sample_next(sample, HEAD_RECORDS)) {
        if (column >= sample->records.count)
            continue;
        const char *text = records_cell(&sample->records, column);
        bool is_parsed = vector_cell_parse(text, &vector);
        found =
            vector_cell_length(&vector) >= 2 && (is_parsed || (is_detected && !vector.is_point));
    }
    bool ok = true;
    for (uint32_t nth = 0; ok && found && nth < vector_cell_length(&vector); nth++)
        ok = add_component(table, column, &vector, nth);
    if (found)
        table->columns[column].content = CONTENT_VECTORS;
    free(vector.values.bytes);
    return ok;
}

static bool may_hold_vectors(const struct column *column)
{
    if (column->content == CONTENT_TEXT && column->has_positions)
        return true;
    return column->content == CONTENT_VECTORS ||
           (column->content != CONTENT_NUMBERS && vocabulary_interpret(column->name).is_position);
}

/* Whether a list of columns might name this one. A NULL list might. */
static bool may_be_chosen(const struct column *column, uint32_t number, const char *list)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%u", number);
    return list == NULL || strstr(list, digits) != NULL ||
           (column->name != NULL && strcasestr(list, column->name) != NULL);
}

bool infer_vector_columns(struct table *table, const struct dialect *dialect,
                          const struct hints *hints, uint64_t first_line)
{
    bool ok = true;
    for (uint32_t column = 0; ok && column < dialect->width; column++) {
        const struct column *each = &table->columns[column];
        if (!may_hold_vectors(each) || !may_be_chosen(each, column, hints->columns))
            continue;
        struct text_sample sample;
        sample_open(&sample, &table->input, dialect->delimiter, hints);
        records_skip_to(&sample.records, first_line);
        ok = split_vectors(table, column, &sample);
        sample_close(&sample);
    }
    return ok;
}
