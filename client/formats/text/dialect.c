/* Detects the delimiter and the decimal mark of a text, by trying each on its first rows. */
#include "client/formats/text/csv.h"

/* In order of preference: each is rarer within a cell than the next. */
static const char delimiters[] = {'\t', ';', '|', ',', BLANKS};

#define ENOUGH_FRACTIONS 1000

static bool is_number(const char *text, char decimal, bool is_grouped)
{
    return cell_classify(text, (struct notation){decimal, is_grouped}) == CELL_NUMBER;
}

/* ---- The delimiter ---- */

/* What one record looks like when it is split at a candidate delimiter. */
struct row_stats {
    size_t width, numbers;
    size_t number_chars; /* the total length of those numbers */
    bool has_joined_numbers, has_vector;
};

/* Whether the text is numbers that a wrong delimiter has left joined by one of the marks, as the
 * 5;2 of 1,5;2,5 is. */
static bool is_joined_numbers(const char *text, const char *marks)
{
    return text[strspn(text, "0123456789+-.eE\t;|, \u2212\u00a0\u202f")] == '\0' &&
           strpbrk(text, marks) != NULL && strpbrk(text, DIGITS) != NULL &&
           !is_number(text, ',', false);
}

static struct row_stats measure_row(const struct text_records *records)
{
    struct row_stats seen = {.width = records->count, .has_joined_numbers = records->error != NULL};
    bool has_spaced_digits = false;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        enum cell cell = cell_classify(text, PLAIN_NOTATION);
        /* "1," is what blanks make of "1, 2". */
        bool dangles = cell != CELL_EMPTY && text[strlen(text) - 1] == ',';
        enum content content = cell == CELL_TEXT ? infer_cell_type(text) : CONTENT_TEXT;
        seen.has_vector |= content == CONTENT_VECTORS;
        if ((cell >= CELL_MALFORMED && !dangles) || content != CONTENT_TEXT) {
            seen.numbers++;
            seen.number_chars += strlen(text);
        }
        seen.has_joined_numbers |= dangles || is_joined_numbers(text, "\t;|,");
        has_spaced_digits |= is_joined_numbers(text, " ");
    }
    /* Beside coordinates, digits with spaces are a time or a telephone number, unless splitting at
     * commas made them. */
    seen.has_joined_numbers |= has_spaced_digits && (seen.numbers < 2 || records->delimiter == ',');
    return seen;
}

/* The width of the rows that have the most numbers; or without any numbers, of the last row. */
static size_t usual_width(const struct row_stats *seen, size_t count)
{
    size_t best = count > 0 ? seen[count - 1].width : 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        size_t votes = 0;
        for (size_t other = 0; seen[i].numbers > 0 && other < count; other++) {
            if (seen[other].width == seen[i].width)
                votes += 2 + seen[other].numbers;
        }
        if (votes > most) {
            most = votes;
            best = seen[i].width;
        }
    }
    return best;
}

/* The parts of a delimiter's score. Each outweighs all those after it. */
enum criterion {
    SPLITS_CELLS,
    YIELDS_NUMBERS,
    YIELDS_HEADER,
    NO_JOINED_NUMBERS,
    NUMBERS_DESPITE_JOINED,
    ROWS_OF_ONE_WIDTH,
    CRITERIA,
};

struct delimiter_fit {
    char delimiter;
    size_t width;
    size_t score[CRITERIA];
    size_t number_chars;
};

static struct delimiter_fit try_delimiter(const struct input *input, char delimiter,
                                          const struct hints *hints)
{
    struct row_stats seen[HEAD_RECORDS] = {0};
    struct text_sample sample;
    sample_open(&sample, input, delimiter, hints);
    while (sample_next(&sample, HEAD_RECORDS))
        seen[sample.seen - 1] = measure_row(&sample.records);
    sample_close(&sample);

    struct delimiter_fit fit = {.delimiter = delimiter,
                                .width = usual_width(seen, sample.seen),
                                .score[NO_JOINED_NUMBERS] = true};
    size_t *score = fit.score, numbers = 0;
    for (size_t i = 0; i < sample.seen; i++) {
        if (seen[i].width != fit.width)
            continue;
        numbers += seen[i].numbers;
        fit.number_chars += seen[i].number_chars;
        score[YIELDS_HEADER] |=
            numbers == 0 && i + 1 < sample.seen && seen[i + 1].width == fit.width;
        score[NO_JOINED_NUMBERS] &= !seen[i].has_joined_numbers;
        score[ROWS_OF_ONE_WIDTH] += numbers > 0;
        score[SPLITS_CELLS] |= fit.width > 1 || seen[i].has_vector;
    }
    score[YIELDS_NUMBERS] = numbers > 0;
    /* Blanks find numbers in any text. */
    score[NUMBERS_DESPITE_JOINED] = score[NO_JOINED_NUMBERS] || delimiter == BLANKS ? 0 : numbers;
    return fit;
}

static bool is_better(const struct delimiter_fit *fit, const struct delimiter_fit *other)
{
    enum criterion criterion = SPLITS_CELLS;
    while (criterion + 1 < CRITERIA && fit->score[criterion] == other->score[criterion])
        criterion++;
    return fit->score[SPLITS_CELLS] && fit->score[criterion] > other->score[criterion];
}

/* Whether another delimiter is as likely as the best: no header supports the best, and the other
 * finds more numbers in as many rows. Blanks always find what tabs do, so they do not count against
 * tabs. */
static bool is_as_likely(const struct delimiter_fit *fit, const struct delimiter_fit *best)
{
    return !best->score[YIELDS_HEADER] && fit->score[SPLITS_CELLS] &&
           fit->score[ROWS_OF_ONE_WIDTH] >= best->score[ROWS_OF_ONE_WIDTH] &&
           fit->number_chars > best->number_chars &&
           !(fit->delimiter == BLANKS && best->delimiter == '\t');
}

static bool detect_delimiter(struct delimiter_fit *best, const struct input *input,
                             const struct hints *hints)
{
    /* Without quotes, a comma cannot be both the decimal mark and the delimiter. */
    bool is_comma_taken = hints->decimal == ',' && strchr(input_bytes(input), '"') == NULL;
    struct delimiter_fit fits[sizeof delimiters] = {0};
    for (size_t i = 0; hints->delimiter == '\0' && i < sizeof delimiters; i++) {
        if (delimiters[i] == ',' ? !is_comma_taken
                                 : delimiters[i] != BLANKS || !hints->is_free_text)
            fits[i] = try_delimiter(input, delimiters[i], hints);
        if (is_better(&fits[i], best))
            *best = fits[i];
    }
    for (size_t i = 0; i < sizeof delimiters; i++) {
        if (is_as_likely(&fits[i], best))
            return COMPLAIN(
                "%s: its cells could be parted by %s or by %s; say which, by --delimiter",
                input->name, delimiter_name(best->delimiter).text,
                delimiter_name(delimiters[i]).text);
    }
    if (hints->delimiter != '\0')
        *best = try_delimiter(input, hints->delimiter, hints);
    else if (best->delimiter == '\0')
        *best = try_delimiter(input, is_comma_taken ? ';' : ',', hints);
    return true;
}

struct delimiter_name delimiter_name(char delimiter)
{
    if (delimiter == '\t' || delimiter == BLANKS)
        return delimiter == '\t' ? (struct delimiter_name){"tab"}
                                 : (struct delimiter_name){"space"};
    return (struct delimiter_name){{'\'', delimiter, '\''}};
}

/* ---- The decimal mark ---- */

/* How many numbers have a mark, and in how many it cannot be a thousands separator. */
struct mark_counts {
    size_t seen, certain;
};

static void count_mark(struct mark_counts *counts, const char *text, char mark, char other)
{
    if (strchr(text, mark) != NULL && is_number(text, mark, false)) {
        counts->seen++;
        counts->certain += !is_number(text, other, true);
    }
}

static void detect_decimal(struct dialect *dialect, const struct input *input,
                           const struct hints *hints)
{
    struct mark_counts points = {0}, commas = {0};
    struct text_sample sample;
    sample_open(&sample, input, dialect->delimiter, hints);
    while (points.certain + commas.certain < ENOUGH_FRACTIONS && sample_next(&sample, SIZE_MAX)) {
        for (size_t j = 0; sample.records.count == dialect->width && j < dialect->width; j++) {
            count_mark(&points, records_cell(&sample.records, j), '.', ',');
            count_mark(&commas, records_cell(&sample.records, j), ',', '.');
        }
    }
    sample_close(&sample);
    dialect->has_fractions = points.seen + commas.seen > 0;

    /* Files use semicolons to free the comma for decimals. Elsewhere 1,234 is an error until
     * something shows which it is. */
    bool suits_commas = dialect->delimiter == ';';
    bool has_commas =
        commas.certain > points.certain || (suits_commas && commas.seen > 0 && points.certain == 0);
    dialect->notation.decimal = has_commas ? ',' : '.';
    const struct mark_counts *chosen = has_commas ? &commas : &points;
    if (suits_commas && chosen->seen > 0 && chosen->certain == 0)
        say("%s: taking '%c' as the decimal mark; if it parts thousands, give --decimal %s",
            input->name, dialect->notation.decimal, has_commas ? "point" : "comma");
}

bool dialect_detect(struct dialect *dialect, const struct input *input, const struct hints *hints)
{
    struct delimiter_fit best = {0};
    if (!detect_delimiter(&best, input, hints))
        return false;
    *dialect = (struct dialect){
        .delimiter = best.delimiter,
        .width = best.width,
        .notation = {hints->decimal, hints->decimal != '\0'},
    };
    if (hints->decimal == '\0')
        detect_decimal(dialect, input, hints);
    return true;
}
