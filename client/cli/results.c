#include "client/cli/results.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/console.h"
#include "client/cli/table/npy_header.h"

bool results_open(struct results *results, const struct options *options)
{
    *results = (struct results){.k = options->k};
    bool arrays = options->out_ids != NULL || options->out_distances != NULL;
    const char *paths[] = {
        [RESULT_CSV] = options->output != NULL || arrays ? options->output : "-",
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

static void write_header(const struct results *results, enum result array, uint64_t rows)
{
    const struct npy_header header = {
        .kind = array == RESULT_IDS ? 'i' : 'f',
        .size = (unsigned)(array == RESULT_IDS ? sizeof(int64_t) : real_size(results->type)),
        .rows = rows,
        .columns = results->k,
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

static void write_csv(const struct results *results, const struct answers *answers)
{
    FILE *file = results->outputs[RESULT_CSV].file;
    if (file == NULL)
        return;
    if (results->on_terminal)
        progress_clear();
    if (!results->begun)
        fputs("query,rank,id,distance\n", file);
    int digits = results->type == KNND_F32 ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    for (size_t row = 0; row < answers->rows; row++) {
        for (size_t rank = 0, at = row * results->k; rank < answers->counts[row]; rank++, at++)
            fprintf(file, "%" PRIu64 ",%zu,%" PRId64 ",%.*g\n", results->rows + row, rank,
                    answers->ids[at], digits, real_get(results->type, answers->distances, at));
    }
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
    size_t count = answers->rows * results->k;
    write_csv(results, answers);
    write_array(results, RESULT_IDS, answers->ids, count * sizeof *answers->ids);
    write_array(results, RESULT_DISTANCES, answers->distances, count * real_size(results->type));
    results->rows += answers->rows;
    results->begun = true;
    return flush_all(results);
}

bool results_publish(struct results *results)
{
    for (enum result array = RESULT_IDS; array <= RESULT_DISTANCES; array++) {
        const struct output *output = &results->outputs[array];
        if (output->file == NULL || results->expected_rows != UNKNOWN)
            continue;
        if (fseek(output->file, 0, SEEK_SET) != 0)
            return COMPLAIN("%s: %s", output->name, strerror(errno));
        write_header(results, array, results->rows);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < RESULTS; i++)
        ok = output_finish(&results->outputs[i]);
    for (size_t i = 0; ok && i < RESULTS; i++)
        ok = output_publish(&results->outputs[i]);
    return ok;
}

void results_close(struct results *results)
{
    for (size_t i = 0; i < RESULTS; i++)
        output_close(&results->outputs[i]);
}
