#include "client/cli/results.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/histogram.h"
#include "client/formats/console.h"

/* Always the same in a .npy, so that the number of rows can be filled in last. */
#define DICTIONARY_SIZE 118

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

bool results_expect(struct results *results, const struct search *search)
{
    results->type = search->type;
    results->expected_rows = search->self ? knnd_index_rows(search->index) : search->table->rows;
    csv_writer_open(&results->csv, results->outputs[RESULT_CSV].file, search);
    for (enum result array = RESULT_IDS; array <= RESULT_DISTANCES; array++) {
        const struct output *output = &results->outputs[array];
        if (results->expected_rows == UNKNOWN && output->file != NULL && output->temporary == NULL)
            return COMPLAIN("%s: a .npy starts with its number of rows, so for queries from text "
                            "it must be a regular file",
                            output->name);
    }
    return true;
}

/* ---- Arrays ---- */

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

/* Whether there is one to write to. */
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
        csv_writer_write(&results->csv, answers, results->rows);
    write_array(results, RESULT_IDS, answers->ids, count * sizeof *answers->ids);
    write_array(results, RESULT_DISTANCES, answers->distances, count * real_size(results->type));
    results->rows += answers->rows;
    results->begun = true;
    return flush_all(results);
}

bool results_write_lists(struct results *results, const knnd_lists *lists,
                         const struct passthrough *kept)
{
    if (resume_csv(results))
        csv_writer_write_lists(&results->csv, lists, kept, results->rows);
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
    if (question->kind == PAIRS && resume_csv(results)) {
        csv_writer_write(&results->csv, &(struct answers){0}, 0);
        histogram_write(results->csv.file, "", &question->edges, results->tallies);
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
    csv_writer_close(&results->csv);
    free(results->tallies);
}
