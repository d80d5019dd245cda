#include "client/cli/sheet.h"

#include "client/formats/decimal.h"

#define FLUSH_SIZE ((size_t)256 << 10)
/* Room for six numbers, and what follows each. */
#define LINE_SIZE (6 * (DECIMAL_SIZE + 1))

static const char *header_of(const struct question *question, knnd_dtype type)
{
    switch (question->kind) {
    case KTH:
        return "query,distance";
    case COUNTS:
        return "query,count";
    case PAIRS:
        return "low,high,count";
    case MATCHES:
        return type == KNND_TEXT ? "query,rank,id,score,distance,exact" : "query,rank,id,score";
    default:
        return question->with_distances ? "query,rank,id,distance" : "query,rank,id";
    }
}

/* Whatever the question about that kind of index, so that a column keeps one name. */
static bool is_result_column(const char *name, enum question_kind kind)
{
    static const char *const ours[] = {"query", "rank", "id", "distance", "count"};
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
        if (strcasecmp(name, ours[i]) == 0)
            return true;
    }
    return kind == MATCHES && (strcasecmp(name, "score") == 0 || strcasecmp(name, "exact") == 0);
}

static void add_kept_names(struct buffer *header, const struct table *table,
                           enum question_kind kind)
{
    struct passthrough names = {0};
    for (uint32_t i = 0; i < table->kept.count; i++) {
        uint32_t column = table->kept.columns[i];
        const char *name = table->columns[column].name;
        char made[32];
        if (name == NULL || *name == '\0')
            snprintf(made, sizeof made, "query_%u", column);
        else if (is_result_column(name, kind))
            snprintf(made, sizeof made, "query_%s", name);
        else
            *made = '\0';
        passthrough_add_text(&names, *made != '\0' ? made : name);
    }
    buffer_add(header, names.text.bytes, names.text.size);
    passthrough_free(&names);
}

void csv_writer_open(struct csv_writer *csv, FILE *file, const struct search *search)
{
    *csv = (struct csv_writer){.file = file, .question = search->question, .type = search->type};
    const char *header = header_of(search->question, search->type);
    buffer_add(&csv->text, header, strlen(header));
    if (search->table != NULL && search->table->kept.count > 0)
        add_kept_names(&csv->text, search->table, search->question->kind);
    buffer_add(&csv->text, "\n", 1);
}

void csv_writer_close(struct csv_writer *csv)
{
    free(csv->text.bytes);
}

static void flush(struct csv_writer *csv)
{
    fwrite(csv->text.bytes, 1, csv->text.size, csv->file);
    csv->text.size = 0;
}

/* What the lines of one query start and end with. */
struct line_affixes {
    char query[DECIMAL_SIZE];
    size_t query_size;
    const char *kept;
    size_t kept_size;
};

static struct line_affixes affixes_of(uint64_t query, const struct passthrough *kept,
                                      uint64_t first_row)
{
    struct line_affixes affixes = {.kept = ""};
    affixes.query_size = (size_t)(decimal_unsigned(affixes.query, query) - affixes.query);
    if (kept != NULL)
        affixes.kept = passthrough_row(kept, query - first_row, &affixes.kept_size);
    return affixes;
}

static char *start_line(struct csv_writer *csv, const struct line_affixes *affixes)
{
    char *line = buffer_reserve(&csv->text, LINE_SIZE + affixes->kept_size);
    memcpy(line, affixes->query, sizeof affixes->query); /* a fixed size is quicker */
    return line + affixes->query_size;
}

static void end_line(struct csv_writer *csv, const struct line_affixes *affixes, char *end)
{
    if (affixes->kept_size > 0)
        end = mempcpy(end, affixes->kept, affixes->kept_size);
    *end++ = '\n';
    csv->text.size = (size_t)(end - csv->text.bytes);
    if (csv->text.size >= FLUSH_SIZE)
        flush(csv);
}

static char *comma(char *end)
{
    *end = ',';
    return end + 1;
}

static char *add_distance(const struct csv_writer *csv, char *end, const void *distances, size_t at)
{
    return decimal_real(comma(end), csv->type, real_get(csv->type, distances, at));
}

/* Each row's neighbours start `stride` after the last's; or with 0, where those end. */
static void add_neighbours(struct csv_writer *csv, const knnd_lists *lists, size_t stride,
                           const struct passthrough *kept, uint64_t first_row)
{
    for (size_t row = 0, start = 0; row < lists->rows; row++) {
        const struct line_affixes affixes = affixes_of(lists->first_row + row, kept, first_row);
        for (size_t at = start; at < start + lists->counts[row]; at++, csv->rank++) {
            char *end = decimal_unsigned(comma(start_line(csv, &affixes)), csv->rank);
            end = decimal_signed(comma(end), lists->ids[at]);
            if (lists->distances != NULL)
                end = add_distance(csv, end, lists->distances, at);
            end_line(csv, &affixes, end);
        }
        start += stride > 0 ? stride : lists->counts[row];
        if (!lists->continued || row + 1 < lists->rows)
            csv->rank = 0;
    }
}

static void add_matches(struct csv_writer *csv, const struct answers *answers, uint64_t first_row)
{
    for (size_t row = 0; row < answers->rows; row++) {
        const struct line_affixes affixes = affixes_of(first_row + row, answers->kept, first_row);
        for (size_t rank = 0, at = row * csv->question->k; rank < answers->counts[row];
             rank++, at++) {
            char *end = decimal_unsigned(comma(start_line(csv, &affixes)), rank);
            end = decimal_signed(comma(end), answers->ids[at]);
            end = decimal_unsigned(comma(end), answers->scores[at]);
            if (answers->edits != NULL) {
                end = decimal_unsigned(comma(end), answers->edits[at]);
                end = decimal_unsigned(comma(end), answers->exact[at]);
            }
            end_line(csv, &affixes, end);
        }
    }
}

void csv_writer_write(struct csv_writer *csv, const struct answers *answers, uint64_t first_row)
{
    enum question_kind kind = csv->question->kind;
    if (kind == MATCHES)
        add_matches(csv, answers, first_row);
    if (kind == NEAREST) {
        const knnd_lists lists = {.first_row = first_row,
                                  .rows = answers->rows,
                                  .counts = answers->counts,
                                  .ids = answers->ids,
                                  .distances = answers->distances};
        add_neighbours(csv, &lists, csv->question->k, answers->kept, first_row);
    }
    for (size_t row = 0; (kind == COUNTS || kind == KTH) && row < answers->rows; row++) {
        const struct line_affixes affixes = affixes_of(first_row + row, answers->kept, first_row);
        char *end = start_line(csv, &affixes);
        end = kind == COUNTS ? decimal_unsigned(comma(end), answers->counts[row])
                             : add_distance(csv, end, answers->distances, row);
        end_line(csv, &affixes, end);
    }
    flush(csv);
}

void csv_writer_write_lists(struct csv_writer *csv, const knnd_lists *lists,
                            const struct passthrough *kept, uint64_t first_row)
{
    add_neighbours(csv, lists, 0, kept, first_row);
    flush(csv);
}
