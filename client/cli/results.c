#include "client/cli/results.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/console.h"
#include "client/cli/decimal.h"
#include "client/cli/histogram.h"
#include "client/cli/table/npy_header.h"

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

bool results_expect(struct results *results, knnd_type type, uint64_t rows)
{
    results->type = type;
    results->expected_rows = rows;
    for (enum result array = RESULT_IDS; array <= RESULT_DISTANCES; array++) {
        const struct output *output = &results->outputs[array];
        if (rows == UNKNOWN && output->file != NULL && output->draft == NULL)
            return COMPLAIN("%s: a .npy starts with its number of rows, so for queries from text "
                            "it must be a regular file",
                            output->name);
    }
    return true;
}

/* ---- Arrays ---- */

static void write_header(const struct results *results, enum result array, uint64_t rows)
{
    const struct npy_header header = {
        .kind = array == RESULT_IDS ? 'i' : 'f',
        .size = (unsigned)(array == RESULT_IDS ? sizeof(int64_t) : real_size(results->type)),
        .rows = rows,
        .columns = results->question->kind == KTH ? 0 : results->question->k,
    };
    char bytes[NPY_HEADER_SIZE];
    npy_header_write(bytes, &header);
    fwrite(bytes, sizeof bytes, 1, results->outputs[array].file);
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

/* ---- CSV ---- */

static const char *heading_of(const struct question *question)
{
    switch (question->kind) {
    case KTH:
        return "query,distance\n";
    case COUNTS:
        return "query,count\n";
    case PAIRS:
        return "low,high,count\n";
    default:
        return question->with_distances ? "query,rank,id,distance\n" : "query,rank,id\n";
    }
}

/* Returns it ready for the next line, or NULL if there is none. */
static FILE *resume_csv(const struct results *results)
{
    FILE *file = results->outputs[RESULT_CSV].file;
    if (results->on_terminal)
        progress_clear();
    if (file != NULL && !results->begun)
        fputs(heading_of(results->question), file);
    return file;
}

/* Room for four numbers, and what follows each. */
#define LINE_SIZE (4 * (DECIMAL_SIZE + 1))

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

/* One thread at a time has the results. */
static void write_line(FILE *file, const char *line, char *end)
{
    *end++ = '\n';
    fwrite_unlocked(line, 1, (size_t)(end - line), file);
}

/* Each row's neighbours start `stride` after the last's; or with 0, where those end. */
static void write_neighbours(struct results *results, FILE *file, const knnd_lists *lists,
                             size_t stride)
{
    for (size_t row = 0, start = 0; row < lists->rows; row++) {
        char line[LINE_SIZE], *after_query = comma(decimal_unsigned(line, lists->first_row + row));
        for (size_t at = start; at < start + lists->counts[row]; at++, results->rank++) {
            char *end = decimal_unsigned(after_query, results->rank);
            end = decimal_signed(comma(end), lists->ids[at]);
            if (lists->distances != NULL)
                end = add_distance(results, end, lists->distances, at);
            write_line(file, line, end);
        }
        start += stride > 0 ? stride : lists->counts[row];
        if (!lists->continued || row + 1 < lists->rows)
            results->rank = 0;
    }
}

static void write_csv(struct results *results, const struct answers *answers)
{
    enum kind kind = results->question->kind;
    FILE *file = resume_csv(results);
    if (file == NULL)
        return;
    if (kind == NEAREST) {
        const knnd_lists lists = {.first_row = results->rows,
                                  .rows = answers->rows,
                                  .counts = answers->counts,
                                  .ids = answers->ids,
                                  .distances = answers->distances};
        write_neighbours(results, file, &lists, results->question->k);
    }
    for (size_t row = 0; (kind == COUNTS || kind == KTH) && row < answers->rows; row++) {
        char line[LINE_SIZE], *end = decimal_unsigned(line, results->rows + row);
        end = kind == COUNTS ? decimal_unsigned(comma(end), answers->counts[row])
                             : add_distance(results, end, answers->distances, row);
        write_line(file, line, end);
    }
}

/* ---- All of them ---- */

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
    write_csv(results, answers);
    write_array(results, RESULT_IDS, answers->ids, count * sizeof *answers->ids);
    write_array(results, RESULT_DISTANCES, answers->distances, count * real_size(results->type));
    results->rows += answers->rows;
    results->begun = true;
    return flush_all(results);
}

bool results_write_lists(struct results *results, const knnd_lists *lists)
{
    write_neighbours(results, resume_csv(results), lists, 0);
    results->begun = true;
    return flush_all(results);
}

static bool correct_headers(const struct results *results)
{
    for (enum result array = RESULT_IDS; array <= RESULT_DISTANCES; array++) {
        const struct output *output = &results->outputs[array];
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
    if (question->kind == PAIRS)
        histogram_write(resume_csv(results), &question->edges, results->tallies);
    bool ok = correct_headers(results);
    for (size_t i = 0; ok && i < RESULTS; i++)
        ok = output_finish(&results->outputs[i]);
    for (size_t i = 0; ok && i < RESULTS; i++)
        ok = output_publish(&results->outputs[i]);
    if (ok && question->kind == PAIRS)
        histogram_show(&question->edges, results->tallies);
    return ok;
}

void results_close(struct results *results)
{
    for (size_t i = 0; i < RESULTS; i++)
        output_close(&results->outputs[i]);
    free(results->tallies);
}
