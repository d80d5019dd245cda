/* The records in the first megabyte of a text, to look at without taking them. */
#ifndef CLIENT_FORMATS_TEXT_SAMPLE_H
#define CLIENT_FORMATS_TEXT_SAMPLE_H

#include "client/formats/cell.h"
#include "client/formats/text/records.h"

/* The records that show how a file is laid out. */
#define HEAD_RECORDS 256

struct sample {
    struct input input;
    struct records records;
    size_t seen; /* records, with the current one */
};

/* Borrows the input and the hints until it is closed. */
void sample_open(struct sample *sample, const struct input *input, char delimiter,
                 const struct hints *hints);
void sample_close(struct sample *sample);

/* Goes to the next that is neither hollow nor a comment. Returns false at the end, or after `most`
 * of them. */
bool sample_next(struct sample *sample, size_t most);

/* What the current record has in that column. */
enum cell sample_cell(const struct sample *sample, size_t column, struct notation notation);

#endif
