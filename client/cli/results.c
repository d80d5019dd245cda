#include "client/cli/results.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/histogram.h"
#include "client/formats/console.h"
#include "client/formats/decimal.h"

/* ---- CSV ---- */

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

/* Whether any question of that kind of index has such a column, so that a kept one has one name. */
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
        cell_write_text(header, *made != '\0' ? made : name);
    }
}

/* Write errors are left for ferror(). */
static void flush(struct results *results)
{
    fwrite(results->csv.bytes, 1, results->csv.size, results->outputs[RESULT_CSV].file);
    results->csv.size = 0;
}

/* What the lines of one query start and end with. */
struct line_affixes {
    char query[DECIMAL_SIZE];
    size_t query_size;
    const char *kept;
    size_t kept_size;
};

/* `kept` is NULL, or has the rows of the batch that is being written. */
static struct line_affixes affixes_of(const struct results *results, uint64_t query,
                                      const struct text_rows *kept)
{
    struct line_affixes affixes = {.kept = ""};
    affixes.query_size = (size_t)(decimal_unsigned(affixes.query, query) - affixes.query);
    if (kept != NULL) {
        const uint64_t *starts = text_rows_starts(kept) + (query - results->rows);
        affixes.kept = kept->text.bytes + starts[0];
        affixes.kept_size = starts[1] - starts[0];
    }
    return affixes;
}

static char *start_line(struct results *results, const struct line_affixes *affixes)
{
    char *line = buffer_reserve(&results->csv, LINE_SIZE + affixes->kept_size);
    memcpy(line, affixes->query, sizeof affixes->query); /* a fixed size is quicker */
    return line + affixes->query_size;
}

static void end_line(struct results *results, const struct line_affixes *affixes, char *end)
{
    if (affixes->kept_size > 0)
        end = mempcpy(end, affixes->kept, affixes->kept_size);
    *end++ = '\n';
    results->csv.size = (size_t)(end - results->csv.bytes);
    if (results->csv.size >= FLUSH_SIZE)
        flush(results);
}

static char *comma(char *end)
{
    *end = ',';
    return end + 1;
}

static char *add_distance(const struct results *results, char *end, const void *distances,
                          size_t at)
{
    return decimal_real(comma(end), results->type, real_get(results->type, distances, at));
}

/* Each row's neighbours start `stride` after the last's; or with 0, where those end. */
static void add_neighbours(struct results *results, const knnd_lists *lists, size_t stride,
                           const struct text_rows *kept)
{
    for (size_t row = 0, start = 0; row < lists->rows; row++) {
        const struct line_affixes affixes = affixes_of(results, lists->first_row + row, kept);
        for (size_t at = start; at < start + lists->counts[row]; at++, results->rank++) {
            char *end = decimal_unsigned(comma(start_line(results, &affixes)), results->rank);
            end = decimal_signed(comma(end), lists->ids[at]);
            if (lists->distances != NULL)
                end = add_distance(results, end, lists->distances, at);
            end_line(results, &affixes, end);
        }
        start += stride > 0 ? stride : lists->counts[row];
        if (!lists->continued || row + 1 < lists->rows)
            results->rank = 0;
    }
}

static void add_matches(struct results *results, const struct answers *answers)
{
    for (size_t row = 0; row < answers->rows; row++) {
        const struct line_affixes affixes = affixes_of(results, results->rows + row, answers->kept);
        for (size_t rank = 0, at = row * results->question->k; rank < answers->counts[row];
             rank++, at++) {
            char *end = decimal_unsigned(comma(start_line(results, &affixes)), rank);
            end = decimal_signed(comma(end), answers->ids[at]);
            end = decimal_unsigned(comma(end), answers->scores[at]);
            if (answers->edits != NULL) {
                end = decimal_unsigned(comma(end), answers->edits[at]);
                end = decimal_unsigned(comma(end), answers->exact[at]);
            }
            end_line(results, &affixes, end);
        }
    }
}

static void write_csv(struct results *results, const struct answers *answers)
{
    enum question_kind kind = results->question->kind;
    if (kind == MATCHES)
        add_matches(results, answers);
    if (kind == NEAREST) {
        const knnd_lists lists = {.first_row = results->rows,
                                  .rows = answers->rows,
                                  .counts = answers->counts,
                                  .ids = answers->ids,
                                  .distances = answers->distances};
        add_neighbours(results, &lists, results->question->k, answers->kept);
    }
    for (size_t row = 0; (kind == COUNTS || kind == KTH) && row < answers->rows; row++) {
        const struct line_affixes affixes = affixes_of(results, results->rows + row, answers->kept);
        char *end = start_line(results, &affixes);
        end = kind == COUNTS ? decimal_unsigned(comma(end), answers->counts[row])
                             : add_distance(results, end, answers->distances, row);
        end_line(results, &affixes, end);
    }
    flush(results);
}

/* ---- Opening ---- */

bool results_open(struct results *results, const struct options *options)
{
    *results = (struct results){
        .question = &options->question,
        .tallies = allocate(question_tallies(&options->question), sizeof *results->tallies),
    };
    const char *paths[] = {
        [RESULT_CSV] = options->output,
        [RESULT_IDS] = options->out_ids,
        [RESULT_DISTANCES] = options->out_distances,
    };
    for (size_t i = 0; i < RESULTS; i++) {
        if (paths[i] != NULL && !output_open(&results->outputs[i], paths[i]))
            return false;
    }
    FILE *csv = results->outputs[RESULT_CSV].file;
    results->on_terminal = csv != NULL && isatty(fileno(csv));
    return true;
}

bool results_expect(struct results *results, const struct search_job *search)
{
    results->type = search->type;
    results->expected_rows = search->self ? knnd_index_rows(search->index) : search->table->rows;
    const char *header = header_of(search->question, search->type);
    buffer_add(&results->csv, header, strlen(header));
    if (search->table != NULL)
        add_kept_names(&results->csv, search->table, search->question->kind);
    buffer_add(&results->csv, "\n", 1);
    for (enum result array = RESULT_IDS; array <= RESULT_DISTANCES; array++) {
        const struct output_file *output = &results->outputs[array];
        if (results->expected_rows == UNKNOWN && output->file != NULL && output->temporary == NULL)
            return COMPLAIN("%s: a .npy starts with its number of rows, so for queries from text "
                            "it must be a regular file",
                            output->name);
    }
    return true;
}

/* ---- Arrays ---- */

/* A .npy header has a fixed size here, so that the number of rows can be filled in last. */
#define DICTIONARY_SIZE 118

static void write_header(const struct results *results, enum result array, uint64_t rows)
{
    static const char lead[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, DICTIONARY_SIZE, 0};
    const char *type = array == RESULT_IDS ? "i8" : results->type == KNND_F32 ? "f4" : "f8";
    char columns[16] = "", dictionary[DICTIONARY_SIZE];
    if (results->question->kind != KTH)
        snprintf(columns, sizeof columns, " %u", results->question->k);
    snprintf(dictionary, sizeof dictionary,
             "{'descr': '<%s', 'fortran_order': False, 'shape': (%" PRIu64 ",%s), }", type, rows,
             columns);
    fwrite(lead, sizeof lead, 1, results->outputs[array].file);
    fprintf(results->outputs[array].file, "%-*s\n", DICTIONARY_SIZE - 1, dictionary);
}

static void write_array(const struct results *results, enum result array, const void *values,
                        size_t size)
{
    if (results->outputs[array].file == NULL)
        return;
    if (!results->begun)
        write_header(results, array, results->expected_rows);
    fwrite(values, 1, size, results->outputs[array].file);
}

/* ---- All outputs ---- */

/* Clears the progress line out of the way, and returns whether there is a CSV to write. */
static bool resume_csv(const struct results *results)
{
    if (results->on_terminal)
        progress_clear();
    return results->outputs[RESULT_CSV].file != NULL;
}

static bool flush_all(struct results *results)
{
    bool ok = true;
    for (size_t i = 0; ok && i < RESULTS; i++)
        ok = output_flush(&results->outputs[i]);
    return ok;
}

bool results_write(struct results *results, const struct answers *answers)
{
    const struct question *question = results->question;
    for (size_t i = 0; i < question_tallies(question); i++)
        results->tallies[i] += answers->tallies[i];
    if (question->kind == PAIRS)
        return true; /* nothing can be written until all are counted */

    size_t count = answers->rows * (question->kind == KTH ? 1 : question->k);
    if (resume_csv(results))
        write_csv(results, answers);
    write_array(results, RESULT_IDS, answers->ids, count * sizeof *answers->ids);
    write_array(results, RESULT_DISTANCES, answers->distances, count * real_size(results->type));
    results->rows += answers->rows;
    results->begun = true;
    return flush_all(results);
}

bool results_write_lists(struct results *results, const knnd_lists *lists,
                         const struct text_rows *kept)
{
    if (resume_csv(results)) {
        add_neighbours(results, lists, 0, kept);
        flush(results);
    }
    return flush_all(results);
}

static bool correct_headers(const struct results *results)
{
    for (enum result array = RESULT_IDS; array <= RESULT_DISTANCES; array++) {
        const struct output_file *output = &results->outputs[array];
        if (output->file == NULL || results->expected_rows != UNKNOWN)
            continue;
        if (fseek(output->file, 0, SEEK_SET) != 0)
            return COMPLAIN("%s: %s", output->name, strerror(errno));
        write_header(results, array, results->rows);
    }
    return true;
}

bool results_publish(struct results *results)
{
    const struct question *question = results->question;
    if (question->kind == PAIRS && resume_csv(results)) {
        flush(results);
        histogram_write(results->outputs[RESULT_CSV].file, "", &question->edges, results->tallies);
    }
    bool ok = correct_headers(results);
    for (size_t i = 0; ok && i < RESULTS; i++)
        ok = output_finish(&results->outputs[i]);
    for (size_t i = 0; ok && i < RESULTS; i++)
        ok = output_publish(&results->outputs[i]);
    if (ok && question->kind == PAIRS) {
        histogram_draw(NULL, &question->edges, results->tallies);
        say("pairs outside the bins: %" PRIu64 " below, %" PRIu64 " above", results->tallies[0],
            results->tallies[question->edges.count]);
    }
    return ok;
}

void results_close(struct results *results)
{
    for (size_t i = 0; i < RESULTS; i++)
        output_close(&results->outputs[i]);
    free(results->csv.bytes);
    free(results->tallies);
}
