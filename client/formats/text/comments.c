#include "client/formats/text/comments.h"

#include <ctype.h>

#include "client/formats/names.h"
#include "client/formats/text/outline.h"
#include "client/formats/text/survey.h"

enum likeness {
    UNLIKE,
    PLAUSIBLE,
    TELLING
};

/* As "ra (deg)" may be, but "made by hand" is not. */
static bool is_one_word(const char *text)
{
    const char *space = strrchr(text, ' ');
    return space == NULL || !isalnum((unsigned char)space[1]);
}

static enum likeness likeness_of(const struct sample *sample, const struct dialect *dialect)
{
    const struct records *records = &sample->records;
    if (records->count != dialect->width || records->fault != NULL || records->is_hollow ||
        outline_is_rule(records))
        return UNLIKE;
    bool are_words = true, is_telling = false;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        enum cell cell = sample_cell(sample, column, dialect->notation);
        if (cell == CELL_TEXT ? survey_text(text) != CONTENT_TEXT
                              : cell != CELL_EMPTY || column > 0)
            return UNLIKE;
        are_words &= is_one_word(text);
        is_telling |= is_one_word(text) && names_interpret(text).role != NO_ROLE;
    }
    return is_telling ? TELLING : are_words ? PLAUSIBLE : UNLIKE;
}

uint64_t comments_find_header(const struct table *table, const struct dialect *dialect,
                              const struct hints *hints, uint64_t row_line, char *delimiter)
{
    /* NumPy writes whatever header it is given, whatever parts the rows. */
    const char delimiters[] = {dialect->delimiter, ',', BLANKS};
    uint64_t line = 0;
    enum likeness best = UNLIKE;
    for (size_t i = 0; i < sizeof delimiters; i++) {
        struct sample sample;
        const struct records *records = &sample.records;
        sample_open(&sample, &table->input, delimiters[i], hints);
        while (records_next(&sample.records) && records->count > 0 && records->line < row_line) {
            enum likeness likeness = records->is_comment ? likeness_of(&sample, dialect) : UNLIKE;
            bool may_serve = likeness == TELLING || (i == 0 && records->line + 1 == row_line);
            if (may_serve && likeness > UNLIKE &&
                (likeness > best || (likeness == best && records->line > line))) {
                best = likeness;
                line = records->line;
                *delimiter = delimiters[i];
            }
        }
        sample_close(&sample);
    }
    return line;
}

bool comments_could_be_a_row(const struct table *table, const struct records *records,
                             const struct dialect *dialect)
{
    /* Between blanks, a mark that stands alone would be a cell too many. */
    if (records->count != dialect->width || (records->is_spaced && records->delimiter == BLANKS))
        return false;
    bool has_values = false, has_misfits = false;
    for (size_t column = 1; column < records->count; column++) {
        const char *text = records_cell(records, column);
        double value;
        enum cell cell = cell_parse(text, dialect->notation, &value);
        bool is_word = cell == CELL_TEXT && survey_text(text) == CONTENT_TEXT;
        has_values |= cell >= CELL_TEXT && !is_word;
        has_misfits |= is_word && table->columns[column].content < CONTENT_TEXT;
    }
    /* Among numbers, #1,2 is a row that someone wants left out, and #version 2 is a remark. */
    const char *first = records_cell(records, 0);
    bool is_failure = isupper((unsigned char)first[0]) && !islower((unsigned char)first[1]) &&
                      records->delimiter != BLANKS && !records->is_spaced;
    bool may_be_label = table->columns[0].content >= CONTENT_TEXT || table->rows == 0;
    return has_values && !(has_misfits && records->is_spaced) && (may_be_label || is_failure);
}
