#include "client/cli/sheet.h"

#include "client/formats/decimal.h"

#define PORTION ((size_t)256 << 10)
/* Room for six numbers, and what follows each. */
#define LINE_SIZE (6 * (DECIMAL_SIZE + 1))

static const char *heading_of(const struct question *question, knnd_dtype type)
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
static bool is_ours(const char *name, enum kind kind)
{
    static const char *const ours[] = {"query", "rank", "id", "distance", "count"};
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
        if (strcasecmp(name, ours[i]) == 0)
            return true;
    }
    return kind == MATCHES && (strcasecmp(name, "score") == 0 || strcasecmp(name, "exact") == 0);
}

static void add_kept_names(struct buffer *heading, const struct table *table, enum kind kind)
{
    struct passthrough names = {0};
    for (uint32_t i = 0; i < table->kept.count; i++) {
        uint32_t column = table->kept.columns[i];
        const char *name = table->columns[column].name;
        char made[32];
        if (name == NULL || *name == '\0')
            snprintf(made, sizeof made, "query_%u", column);
        else if (is_ours(name, kind))
            snprintf(made, sizeof made, "query_%s", name);
        else
            *made = '\0';
        passthrough_add_text(&names, *made != '\0' ? made : name);
    }
    buffer_add(heading, names.text.bytes, names.text.size);
    passthrough_free(&names);
}

void sheet_open(struct sheet *sheet, FILE *file, const struct search *search)
{
    *sheet = (struct sheet){.file = file, .question = search->question, .type = search->type};
    const char *heading = heading_of(search->question, search->type);
    buffer_add(&sheet->text, heading, strlen(heading));
    if (search->table != NULL && search->table->kept.count > 0)
        add_kept_names(&sheet->text, search->table, search->question->kind);
    buffer_add(&sheet->text, "\n", 1);
}

void sheet_close(struct sheet *sheet)
{
    free(sheet->text.bytes);
}

static void flush(struct sheet *sheet)
{
    fwrite(sheet->text.bytes, 1, sheet->text.size, sheet->file);
    sheet->text.size = 0;
}

/* What the lines of one query start and end with. */
struct frame {
    char query[DECIMAL_SIZE];
    size_t query_size;
    const char *kept;
    size_t kept_size;
};

static struct frame frame_of(uint64_t query, const struct passthrough *kept, uint64_t first_row)
{
    struct frame frame = {.kept = ""};
    frame.query_size = (size_t)(decimal_unsigned(frame.query, query) - frame.query);
    if (kept != NULL)
        frame.kept = passthrough_row(kept, query - first_row, &frame.kept_size);
    return frame;
}

static char *start_line(struct sheet *sheet, const struct frame *frame)
{
    char *line = buffer_reserve(&sheet->text, LINE_SIZE + frame->kept_size);
    memcpy(line, frame->query, sizeof frame->query); /* a fixed size is quicker */
    return line + frame->query_size;
}

static void end_line(struct sheet *sheet, const struct frame *frame, char *end)
{
    if (frame->kept_size > 0)
        end = mempcpy(end, frame->kept, frame->kept_size);
    *end++ = '\n';
    sheet->text.size = (size_t)(end - sheet->text.bytes);
    if (sheet->text.size >= PORTION)
        flush(sheet);
}

static char *comma(char *end)
{
    *end = ',';
    return end + 1;
}

static char *add_distance(const struct sheet *sheet, char *end, const void *distances, size_t at)
{
    return decimal_real(comma(end), sheet->type, real_get(sheet->type, distances, at));
}

/* Each row's neighbours start `stride` after the last's; or with 0, where those end. */
static void add_neighbours(struct sheet *sheet, const knnd_lists *lists, size_t stride,
                           const struct passthrough *kept, uint64_t first_row)
{
    for (size_t row = 0, start = 0; row < lists->rows; row++) {
        const struct frame frame = frame_of(lists->first_row + row, kept, first_row);
        for (size_t at = start; at < start + lists->counts[row]; at++, sheet->rank++) {
            char *end = decimal_unsigned(comma(start_line(sheet, &frame)), sheet->rank);
            end = decimal_signed(comma(end), lists->ids[at]);
            if (lists->distances != NULL)
                end = add_distance(sheet, end, lists->distances, at);
            end_line(sheet, &frame, end);
        }
        start += stride > 0 ? stride : lists->counts[row];
        if (!lists->continued || row + 1 < lists->rows)
            sheet->rank = 0;
    }
}

static void add_matches(struct sheet *sheet, const struct answers *answers, uint64_t first_row)
{
    for (size_t row = 0; row < answers->rows; row++) {
        const struct frame frame = frame_of(first_row + row, answers->kept, first_row);
        for (size_t rank = 0, at = row * sheet->question->k; rank < answers->counts[row];
             rank++, at++) {
            char *end = decimal_unsigned(comma(start_line(sheet, &frame)), rank);
            end = decimal_signed(comma(end), answers->ids[at]);
            end = decimal_unsigned(comma(end), answers->scores[at]);
            if (answers->edits != NULL) {
                end = decimal_unsigned(comma(end), answers->edits[at]);
                end = decimal_unsigned(comma(end), answers->exact[at]);
            }
            end_line(sheet, &frame, end);
        }
    }
}

void sheet_write(struct sheet *sheet, const struct answers *answers, uint64_t first_row)
{
    enum kind kind = sheet->question->kind;
    if (kind == MATCHES)
        add_matches(sheet, answers, first_row);
    if (kind == NEAREST) {
        const knnd_lists lists = {.first_row = first_row,
                                  .rows = answers->rows,
                                  .counts = answers->counts,
                                  .ids = answers->ids,
                                  .distances = answers->distances};
        add_neighbours(sheet, &lists, sheet->question->k, answers->kept, first_row);
    }
    for (size_t row = 0; (kind == COUNTS || kind == KTH) && row < answers->rows; row++) {
        const struct frame frame = frame_of(first_row + row, answers->kept, first_row);
        char *end = start_line(sheet, &frame);
        end = kind == COUNTS ? decimal_unsigned(comma(end), answers->counts[row])
                             : add_distance(sheet, end, answers->distances, row);
        end_line(sheet, &frame, end);
    }
    flush(sheet);
}

void sheet_write_lists(struct sheet *sheet, const knnd_lists *lists, const struct passthrough *kept,
                       uint64_t first_row)
{
    add_neighbours(sheet, lists, 0, kept, first_row);
    flush(sheet);
}
