/* Fuzzes the file readers. The first byte chooses the options, and the rest is the file. However
 * many rows are read at a time, the file must give the same rows or fail alike. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "client/formats/table.h"

#define MAX_ROWS 4096
#define MAX_DIMENSIONS 256

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static struct table *open_table(const char *path, uint8_t choice)
{
    static const struct hints hints[] = {
        {0},
        {.format = "xyz"},
        {.format = "fvecs"},
        {.format = "i8bin"},
        {.header = HEADER_PRESENT, .decimal = ','},
        {.header = HEADER_ABSENT, .delimiter = BLANKS, .no_quotes = true},
        {.columns = "1,0", .ignored = {1, {{2, 3}}}, .count_empty_rows = true},
        {.columns = "x", .decimal = '.'},
    };
    static const char *const names[] = {"dec", "ra"};
    /* Rows to match take the place of a sphere's with radii. */
    const knnd_dtype to_match = choice >> 6 < 2 || (choice & 16) == 0 ? 0
                                : choice >> 6 == 2                    ? KNND_I64
                                                                      : KNND_TEXT;
    struct table_options options = {
        .as_lines = to_match == KNND_TEXT && (choice & 7) < 4,
        .hints = hints[choice & 7],
        .labels = choice & 8 ? "0" : NULL,
        .radii = choice & 16 && to_match == 0 ? "2" : NULL,
        .kept = choice & 32 ? "0,1" : NULL,
    };
    options.hints.is_free_text = to_match == KNND_TEXT && options.hints.columns != NULL;
    const struct coordinate_spec specs[] = {
        {0},
        {.type = KNND_F32, .if_missing = "so it fails"},
        {.metric = KNND_SPHERE},
        {.metric = KNND_SPHERE, .dimensions = 2, .names = names},
    };
    struct table *table = table_open(path, &options);
    if (table != NULL &&
        !(coordinates_resolve(table, to_match != 0 ? &(struct coordinate_spec){.type = to_match}
                                                   : &specs[choice >> 6]) &&
          table->coords.count <= MAX_DIMENSIONS)) {
        table_close(table);
        return NULL;
    }
    return table;
}

static void add_row(struct buffer *all, const struct table *table, const struct table_rows *part,
                    size_t row)
{
    buffer_add(all, (char *)part->points + row * table_row_size(table), table_row_size(table));
    if (part->texts != NULL) {
        const uint64_t *starts = text_rows_starts(part->texts) + row;
        assert(text_run_is_utf8(part->texts->text.bytes + starts[0], starts[1] - starts[0]));
        buffer_add(all, part->texts->text.bytes + starts[0], starts[1] - starts[0]);
    }
    if (part->labels != NULL)
        buffer_add(all, &part->labels[row], sizeof *part->labels);
    if (part->radii != NULL)
        buffer_add(all, &part->radii[row], sizeof *part->radii);
    if (part->kept != NULL) {
        const uint64_t *starts = text_rows_starts(part->kept) + row;
        const char *cells = part->kept->text.bytes + starts[0];
        size_t length = starts[1] - starts[0];
        assert(length >= table->kept.count && *cells == ',');
        buffer_add(all, cells, length);
    }
}

/* Reads a file to its end or to MAX_ROWS, `capacity` rows at a time. Returns false on failure. */
static bool read_in_parts(const char *path, uint8_t choice, size_t capacity, struct buffer *all)
{
    struct table *table = open_table(path, choice);
    if (table == NULL)
        return false;
    struct text_rows kept = {0};
    struct text_rows texts = {0};
    const struct table_rows part = {
        .points = allocate(capacity, table_row_size(table)),
        .labels = table->label_column != NO_COLUMN ? allocate(capacity, sizeof(int64_t)) : NULL,
        .radii = table->radius_column != NO_COLUMN ? allocate(capacity, sizeof(double)) : NULL,
        .kept = table->kept.count > 0 ? &kept : NULL,
        .texts = dtype_is_textual(table->type) ? &texts : NULL,
    };
    bool ok = true;
    size_t rows = capacity;
    while (ok && rows == capacity && table->rows_read < MAX_ROWS) {
        ok = table_read(table, &part, capacity, &rows);
        for (size_t row = 0; ok && row < rows; row++)
            add_row(all, table, &part, row);
    }
    assert(!ok || rows == capacity || table->rows == UNKNOWN || table->rows == table->rows_read);
    free(part.points);
    free(part.labels);
    free(part.radii);
    text_rows_free(&kept);
    text_rows_free(&texts);
    table_close(table);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    /* Not FITS: on a damaged header, cfitsio 4.2 asks for a random amount of memory before it
     * fails, which ASan takes for a finding. */
    if (size == 0 || memmem(bytes, size, "SIMPLE", strlen("SIMPLE")) != NULL)
        return 0;
    int fd = memfd_create("table", 0);
    assert(fd >= 0 && write(fd, bytes + 1, size - 1) == (ssize_t)size - 1);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    struct buffer few = {0}, many = {0};
    bool ok = read_in_parts(path, bytes[0], 2, &few);
    assert(ok == read_in_parts(path, bytes[0], 64, &many));
    assert(!ok || (few.size == many.size &&
                   (few.size == 0 || memcmp(few.bytes, many.bytes, few.size) == 0)));
    free(few.bytes);
    free(many.bytes);
    close(fd);
    return 0;
}
