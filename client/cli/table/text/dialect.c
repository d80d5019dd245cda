#include "client/cli/table/text/dialect.h"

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
    bool has_debris;
};

/* Numbers that the wrong delimiter has left joined, such as the 5;2 of 1,5;2,5. */
static bool is_debris(const char *text)
{
    return text[strspn(text, "0123456789+-.eE\t;|, \u2212\u00a0\u202f")] == '\0' &&
           strpbrk(text, "\t;|, ") != NULL && strpbrk(text, "0123456789") != NULL &&
           !is_number(text, ',', false);
}

static struct sighting sight(const struct sample *sample)
{
    const struct records *records = &sample->records;
    struct sighting seen = {.width = records->count, .has_debris = records->fault != NULL};
    for (size_t column = 0; column < records->count; column++) {
        const char *text = records_cell(records, column);
        enum cell cell = sample_cell(sample, column, PLAIN_NOTATION);
        /* "1," is what blanks make of "1, 2". */
        bool dangles = cell != CELL_EMPTY && text[strlen(text) - 1] == ',';
        seen.numbers += cell >= CELL_GARBLED && !dangles;
        seen.has_debris |= cell != CELL_NUMBER && (dangles || is_debris(text));
    }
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

/* Sets `width`, and returns how well the delimiter explains the text, or 0 if it parts nothing. */
static size_t try_delimiter(const struct input *input, char delimiter, const struct hints *hints,
                            size_t *width)
{
    struct sighting seen[HEAD];
    struct sample sample;
    sample_open(&sample, input, delimiter, hints);
    while (sample_next(&sample, HEAD))
        seen[sample.seen - 1] = sight(&sample);
    sample_close(&sample);
    *width = usual_width(seen, sample.seen);

    size_t agreeing = 0, clean = 0;
    bool has_numbers = false, has_header = false;
    for (size_t i = 0; i < sample.seen; i++) {
        if (seen[i].width != *width)
            continue;
        agreeing++;
        clean += !seen[i].has_debris;
        has_header |= !has_numbers && seen[i].numbers == 0 && i + 1 < sample.seen &&
                      seen[i + 1].width == *width;
        has_numbers |= seen[i].numbers > 0;
    }
    /* Each outweighs all those after it. */
    size_t signs = 4U * has_numbers + 2U * has_header + (clean == agreeing);
    return *width > 1 ? signs * (HEAD + 1) + agreeing : 0;
}

static void detect_delimiter(struct dialect *dialect, const struct input *input,
                             const struct hints *hints)
{
    size_t best = 0, width;
    /* Only quotes let a comma be both. */
    bool is_comma_taken = hints->decimal == ',' && strchr(input_bytes(input), '"') == NULL;
    for (size_t i = 0; hints->delimiter == '\0' && i < sizeof delimiters; i++) {
        if (delimiters[i] == ',' && is_comma_taken)
            continue;
        size_t merit = try_delimiter(input, delimiters[i], hints, &width);
        if (merit > best) {
            best = merit;
            dialect->delimiter = delimiters[i];
            dialect->width = width;
        }
    }
    if (best > 0)
        return;
    dialect->delimiter = (char)(hints->delimiter ? hints->delimiter : is_comma_taken ? ';' : ',');
    try_delimiter(input, dialect->delimiter, hints, &dialect->width);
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

struct dialect dialect_detect(const struct input *input, const struct hints *hints)
{
    struct dialect dialect = {.notation = {hints->decimal, hints->decimal != '\0'}};
    detect_delimiter(&dialect, input, hints);
    if (hints->decimal == '\0')
        detect_decimal(&dialect, input, hints);
    return dialect;
}
