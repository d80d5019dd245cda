#include "client/formats/text/sample.h"

void sample_open(struct sample *sample, const struct input *input, char delimiter,
                 const struct hints *hints)
{
    *sample = (struct sample){
        .input = input_sample(input),
        .records = {.input = &sample->input, .delimiter = delimiter, .hints = hints},
    };
}

void sample_close(struct sample *sample)
{
    records_free(&sample->records);
}

/* Nothing is read, so nothing can fail. */
bool sample_next(struct sample *sample, size_t most)
{
    struct records *records = &sample->records;
    while (sample->seen < most && records_next(records) && records->count > 0) {
        if (!records->is_empty && !records->is_comment) {
            sample->seen++;
            return true;
        }
    }
    return false;
}

enum cell sample_cell(const struct sample *sample, size_t column, struct notation notation)
{
    double value;
    return cell_parse(records_cell(&sample->records, column), notation, &value);
}
