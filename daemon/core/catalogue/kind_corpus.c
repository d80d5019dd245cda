/* The rows of a match index. */
#include <xxhash.h>

#include "base/resources.h"
#include "daemon/core/catalogue/kind.h"
#include "daemon/core/catalogue/reserve.h"
#include "daemon/server/protobuf/fields.h"

#define USUAL_GRAM 2

static bool begin(struct upload *upload, const Knnd__UploadBegin *asked, struct error *error)
{
    upload->index->data.kind = &inverted_kind;
    struct corpus_type *type = &upload->records.type;
    if (!content_from_wire(asked->dtype, &type->content, error))
        return false;
    if (asked->n_box > 0)
        return FAIL(error, ERROR_INVALID, "the match metric cannot have a periodic box");
    if (asked->coordinate_unit[0] != '\0')
        return FAIL(error, ERROR_INVALID, "the match metric cannot have a coordinate unit");
    if (asked->skip_invalid)
        return FAIL(
            error, ERROR_INVALID,
            "the match metric skips no rows: send one without keywords in a bad one's place");
    type->columns = asked->dimensions;
    type->ignore_case = asked->ignore_case;
    type->gram = asked->gram == 0 && type->content == CORPUS_OF_TEXT ? USUAL_GRAM : asked->gram;
    const struct corpus_shape least = {*type, .rows = (uint32_t)asked->expected_rows};
    const struct index_size expected = {dataset_shape_of_corpus(corpus_measure(least)),
                                        .is_growing = true};
    return corpus_type_check(type, error) && index_would_fit(upload->index, &expected, error);
}

static bool append_table(struct records *records, const ProtobufCBinaryData *values,
                         struct error *error)
{
    size_t columns = records->type.columns, row_size = columns * sizeof(int64_t), rows;
    bool ok = rows_from_wire(values, row_size, &rows, error);
    for (size_t row = 0; ok && row < rows; row++)
        ok = records_add_integers(records, values->data + row * row_size, NULL, columns, error);
    return ok;
}

static bool append(struct upload *upload, const Knnd__UploadPiece *piece, struct error *error)
{
    struct records *records = &upload->records;
    const ProtobufCBinaryData *values = &piece->coordinates;
    bool has_lines = records->type.content != CORPUS_OF_INTEGERS;
    if (!has_lines && piece->lengths.len == 0 && piece->columns.len == 0)
        return append_table(records, values, error);

    size_t unit = has_lines ? 1 : sizeof(int64_t), rows;
    if (!lengths_from_wire(&piece->lengths, values, unit, &rows, error))
        return false;
    if (piece->columns.len != (has_lines ? 0 : values->len / unit * sizeof(uint32_t)))
        return FAIL(error, ERROR_INVALID, "%zu bytes of columns are not %s", piece->columns.len,
                    has_lines ? "for lines" : "a uint32 for each value");
    bool ok = true;
    for (size_t row = 0, at = 0, length; ok && row < rows; row++, at += length) {
        const char *bytes = bytes_at(values, at * unit);
        length = length_at(&piece->lengths, row);
        ok = has_lines ? records_add_line(records, (struct string){bytes, length}, error)
                       : records_add_integers(records, bytes,
                                              bytes_at(&piece->columns, at * sizeof(uint32_t)),
                                              length, error);
    }
    return ok;
}

static struct index_size size(const struct upload *upload)
{
    return (struct index_size){
        .shape = dataset_shape_of_corpus(records_shape(&upload->records)),
        .build_size = records_build_size(&upload->records, cores_available()),
        .is_growing = true,
    };
}

static uint64_t hash_rows(const struct records *records)
{
    const struct corpus_type *type = &records->type;
    const struct ragged *rows = &records->rows;
    const uint32_t options[] = {content_to_wire(type->content), type->columns, type->gram};
    uint64_t hash = XXH3_64bits(options, sizeof options);
    if (type->ignore_case)
        hash = XXH3_64bits_withSeed(&type->ignore_case, sizeof type->ignore_case, hash);
    if (rows->count == 0)
        return hash;
    hash = XXH3_64bits_withSeed(rows->starts + 1, rows->count * sizeof *rows->starts, hash);
    return XXH3_64bits_withSeed(rows->bytes, ragged_size(rows), hash);
}

bool harvest_corpus(struct dataset *data, struct records *records, const atomic_bool *cancel,
                    struct error *error)
{
    dataset_set_generation(data, records->rows.count, hash_rows(records));
    data->corpus = corpus_build(records, cores_available(), cancel, error);
    records_clear(records);
    return data->corpus != NULL;
}

/* How much it takes on a device is known only once it is built. */
static bool build(struct upload *upload, struct error *error)
{
    struct dataset *data = &upload->index->data;
    if (!harvest_corpus(data, &upload->records, &upload->cancel, error))
        return false;
    upload->size = (struct index_size){.shape = dataset_shape(data)};
    return index_load(upload->index, &upload->size, NULL, NULL, error);
}

const struct harvest harvest_of_records = {begin, append, size, build};
