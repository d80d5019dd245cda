#include "client/formats/text/comments.h"

#include <ctype.h>

#include "client/formats/names.h"
#include "client/formats/text/outline.h"
#include "client/formats/text/survey.h"

enum header_match {
    HEADER_UNLIKELY,
    HEADER_PLAUSIBLE,
    HEADER_LIKELY
};

/* As "ra (deg)" may be, but "made by hand" is not. */
static bool is_one_word(const char *text)
{
    const char *space = strrchr(text, ' ');
    return space == NULL || !isalnum((unsigned char)space[1]);
}

static enum header_match match_header(const struct sample *sample, const struct dialect *dialect)
{
    const struct records *records = &sample->records;
    if (records->count != dialect->width || records->error != NULL || records->is_empty ||
        is_horizontal_rule(records))
        return HEADER_UNLIKELY;
    bool are_words = true, names_coordinates = false;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        enum cell cell = sample_cell(sample, column, dialect->notation);
        if (cell == CELL_TEXT ? infer_cell_type(text) != CONTENT_TEXT
                              : cell != CELL_EMPTY || column > 0)
            return HEADER_UNLIKELY;
        are_words &= is_one_word(text);
        names_coordinates |= is_one_word(text) && vocabulary_interpret(text).role != NO_ROLE;
    }
    return names_coordinates ? HEADER_LIKELY : are_words ? HEADER_PLAUSIBLE : HEADER_UNLIKELY;
}

uint64_t find_comment_header(const struct table *table, const struct dialect *dialect,
                             const struct hints *hints, uint64_t row_line, char *delimiter)
{
    /* NumPy writes whatever header it is given, whatever parts the rows. */
    const char delimiters[] = {dialect->delimiter, ',', BLANKS};
    uint64_t line = 0;
    enum header_match best = HEADER_UNLIKELY;
    for (size_t i = 0; i < sizeof delimiters; i++) {
        struct sample sample;
        const struct records *records = &sample.records;
        sample_open(&sample, &table->input, delimiters[i], hints);
        while (records_next(&sample.records) && records->count > 0 && records->line < row_line) {
            enum header_match match =
                records->is_comment ? match_header(&sample, dialect) : HEADER_UNLIKELY;
            bool may_serve = match == HEADER_LIKELY || (i == 0 && records->line + 1 == row_line);
            if (may_serve && match > HEADER_UNLIKELY &&
                (match > best || (match == best && records->line > line))) {
                best = match;
                line = records->line;
                *delimiter = delimiters[i];
            }
        }
        sample_close(&sample);
    }
    return line;
}

bool comment_could_be_row(const struct table *table, const struct records *records,
                          const struct dialect *dialect)
{
    /* Between blanks, a mark that stands alone would be a cell too many. */
    if (records->count != dialect->width || (records->is_spaced && records->delimiter == BLANKS))
        return false;
    bool has_values = false, has_stray_words = false;
    for (size_t column = 1; column < records->count; column++) {
        const char *text = records_cell(records, column);
        double value;
        enum cell cell = cell_parse(text, dialect->notation, &value);
        bool is_word = cell == CELL_TEXT && infer_cell_type(text) == CONTENT_TEXT;
        has_values |= cell >= CELL_TEXT && !is_word;
        has_stray_words |= is_word && table->columns[column].content < CONTENT_TEXT;
    }
    /* Among numbers, #1,2 is a row that someone wants left out, and #version 2 is a remark. */
    const char *first = records_cell(records, 0);
    bool is_formula_error = isupper((unsigned char)first[0]) && !islower((unsigned char)first[1]) &&
                            records->delimiter != BLANKS && !records->is_spaced;
    bool may_be_label = table->columns[0].content >= CONTENT_TEXT || table->rows == 0;
    return has_values && !(has_stray_words && records->is_spaced) &&
           (may_be_label || is_formula_error);
}
