#include "client/formats/text/dialect.h"

#include "client/formats/text/survey.h"

/* In order of preference: each is rarer within a cell than the next. */
static const char delimiters[] = {'\t', ';', '|', ',', BLANKS};

#define ENOUGH_FRACTIONS 1000

static bool is_number(const char *text, char decimal, bool is_grouped)
{
    double value;
    return cell_parse(text, (struct notation){decimal, is_grouped}, &value) == CELL_NUMBER;
}

/* ---- The delimiter ---- */

/* A record, if the delimiter is right. */
struct sighting {
    size_t width, numbers;
    size_t explained; /* the characters of those */
    bool has_debris, has_vector;
};

/* Numbers that the wrong delimiter has left joined by one of these, as in the 5;2 of 1,5;2,5. */
static bool is_debris(const char *text, const char *marks)
{
    return text[strspn(text, "0123456789+-.eE\t;|, \u2212\u00a0\u202f")] == '\0' &&
           strpbrk(text, marks) != NULL && strpbrk(text, "0123456789") != NULL &&
           !is_number(text, ',', false);
}

static struct sighting sight(const struct sample *sample)
{
    const struct records *records = &sample->records;
    struct sighting seen = {.width = records->count, .has_debris = records->fault != NULL};
    bool has_spaced_digits = false;
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        enum cell cell = sample_cell(sample, column, PLAIN_NOTATION);
        /* "1," is what blanks make of "1, 2". */
        bool dangles = cell != CELL_EMPTY && text[strlen(text) - 1] == ',';
        enum content content = cell == CELL_TEXT ? survey_text(text) : CONTENT_TEXT;
        seen.has_vector |= content == CONTENT_VECTORS;
        if ((cell >= CELL_GARBLED && !dangles) || content != CONTENT_TEXT) {
            seen.numbers++;
            seen.explained += strlen(text);
        }
        seen.has_debris |= dangles || is_debris(text, "\t;|,");
        has_spaced_digits |= is_debris(text, " ");
    }
    /* Beside coordinates, those are a time or a telephone number; unless commas made them. */
    seen.has_debris |= has_spaced_digits && (seen.numbers < 2 || records->delimiter == ',');
    return seen;
}

/* That of the rows with the most numbers; or without any numbers, of the last. */
static size_t usual_width(const struct sighting *seen, size_t count)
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

/* How well a delimiter explains a text. Each outweighs all those after it. */
enum merit {
    PARTS_CELLS,
    YIELDS_NUMBERS,
    YIELDS_HEADER,
    LEAVES_NO_DEBRIS,
    NUMBERS_AMID_DEBRIS,
    ROWS_OF_ONE_WIDTH,
    MERITS,
};

struct trial {
    char delimiter;
    size_t width;
    size_t merits[MERITS];
    size_t explained;
};

static struct trial try_delimiter(const struct input *input, char delimiter,
                                  const struct hints *hints)
{
    struct sighting seen[HEAD] = {0};
    struct sample sample;
    sample_open(&sample, input, delimiter, hints);
    while (sample_next(&sample, HEAD))
        seen[sample.seen - 1] = sight(&sample);
    sample_close(&sample);

    struct trial trial = {.delimiter = delimiter,
                          .width = usual_width(seen, sample.seen),
                          .merits[LEAVES_NO_DEBRIS] = true};
    size_t *merits = trial.merits, numbers = 0;
    for (size_t i = 0; i < sample.seen; i++) {
        if (seen[i].width != trial.width)
            continue;
        numbers += seen[i].numbers;
        trial.explained += seen[i].explained;
        merits[YIELDS_HEADER] |=
            numbers == 0 && i + 1 < sample.seen && seen[i + 1].width == trial.width;
        merits[LEAVES_NO_DEBRIS] &= !seen[i].has_debris;
        merits[ROWS_OF_ONE_WIDTH] += numbers > 0;
        merits[PARTS_CELLS] |= trial.width > 1 || seen[i].has_vector;
    }
    merits[YIELDS_NUMBERS] = numbers > 0;
    /* Blanks find numbers in any text. */
    merits[NUMBERS_AMID_DEBRIS] = merits[LEAVES_NO_DEBRIS] || delimiter == BLANKS ? 0 : numbers;
    return trial;
}

static bool is_better(const struct trial *trial, const struct trial *other)
{
    enum merit merit = PARTS_CELLS;
    while (merit + 1 < MERITS && trial->merits[merit] == other->merits[merit])
        merit++;
    return trial->merits[PARTS_CELLS] && trial->merits[merit] > other->merits[merit];
}

/* Without a header to vouch for the best, another that finds more in the same rows is as likely.
 * Blanks always find what tabs do. */
static bool is_rival(const struct trial *trial, const struct trial *best)
{
    return !best->merits[YIELDS_HEADER] && trial->merits[PARTS_CELLS] &&
           trial->merits[ROWS_OF_ONE_WIDTH] >= best->merits[ROWS_OF_ONE_WIDTH] &&
           trial->explained > best->explained &&
           !(trial->delimiter == BLANKS && best->delimiter == '\t');
}

static bool detect_delimiter(struct trial *best, const struct input *input,
                             const struct hints *hints)
{
    /* Only quotes let a comma be both. */
    bool is_comma_taken = hints->decimal == ',' && strchr(input_bytes(input), '"') == NULL;
    struct trial trials[sizeof delimiters] = {0};
    for (size_t i = 0; hints->delimiter == '\0' && i < sizeof delimiters; i++) {
        if (delimiters[i] == ',' ? !is_comma_taken
                                 : delimiters[i] != BLANKS || !hints->is_free_text)
            trials[i] = try_delimiter(input, delimiters[i], hints);
        if (is_better(&trials[i], best))
            *best = trials[i];
    }
    for (size_t i = 0; i < sizeof delimiters; i++) {
        if (is_rival(&trials[i], best))
            return COMPLAIN(
                "%s: its cells could be parted by %s or by %s; say which, by --delimiter",
                input->name, dialect_name(best->delimiter).text, dialect_name(delimiters[i]).text);
    }
    if (hints->delimiter != '\0')
        *best = try_delimiter(input, hints->delimiter, hints);
    else if (best->delimiter == '\0')
        *best = try_delimiter(input, is_comma_taken ? ';' : ',', hints);
    return true;
}

struct delimiter_name dialect_name(char delimiter)
{
    if (delimiter == '\t' || delimiter == BLANKS)
        return delimiter == '\t' ? (struct delimiter_name){"tab"}
                                 : (struct delimiter_name){"space"};
    return (struct delimiter_name){{'\'', delimiter, '\''}};
}

/* ---- The decimal mark ---- */

/* The numbers that have a mark, and those of them in which it cannot be parting thousands. */
struct evidence {
    size_t seen, certain;
};

static void weigh(struct evidence *evidence, const char *text, char mark, char other)
{
    if (strchr(text, mark) != NULL && is_number(text, mark, false)) {
        evidence->seen++;
        evidence->certain += !is_number(text, other, true);
    }
}

static void detect_decimal(struct dialect *dialect, const struct input *input,
                           const struct hints *hints)
{
    struct evidence points = {0}, commas = {0};
    struct sample sample;
    sample_open(&sample, input, dialect->delimiter, hints);
    while (points.certain + commas.certain < ENOUGH_FRACTIONS && sample_next(&sample, SIZE_MAX)) {
        for (size_t j = 0; sample.records.count == dialect->width && j < dialect->width; j++) {
            weigh(&points, records_cell(&sample.records, j), '.', ',');
            weigh(&commas, records_cell(&sample.records, j), ',', '.');
        }
    }
    sample_close(&sample);
    dialect->has_fractions = points.seen + commas.seen > 0;

    /* Semicolons are chosen to free the comma. Elsewhere 1,234 stays an error until it is settled.
     */
    bool suits_commas = dialect->delimiter == ';';
    bool has_commas =
        commas.certain > points.certain || (suits_commas && commas.seen > 0 && points.certain == 0);
    dialect->notation.decimal = has_commas ? ',' : '.';
    const struct evidence *chosen = has_commas ? &commas : &points;
    if (suits_commas && chosen->seen > 0 && chosen->certain == 0)
        say("%s: taking '%c' as the decimal mark; if it parts thousands, give --decimal %s",
            input->name, dialect->notation.decimal, has_commas ? "point" : "comma");
}

bool dialect_detect(struct dialect *dialect, const struct input *input, const struct hints *hints)
{
    struct trial best = {0};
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
