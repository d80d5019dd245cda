/* The reader of FITS tables, binary or ASCII. cfitsio finds the table and parses its header; the
 * rows are then read like those of any other binary format. */
#include <dlfcn.h>
#include <fitsio.h>
#include <sys/param.h>

#include "client/formats/binary/fixed_rows.h"

/* ---- Loading cfitsio ---- */

#define CFITSIO_FUNCTIONS(X) \
    X(fits_open_diskfile)    \
    X(fits_close_file)       \
    X(fits_movabs_hdu)       \
    X(fits_get_hduaddrll)    \
    X(fits_read_key)         \
    X(fits_ascii_tform)      \
    X(fits_binary_tformll)   \
    X(fits_get_errstatus)

struct cfitsio {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration */
#define CFITSIO_POINTER(name) __typeof__(name) *name;
    CFITSIO_FUNCTIONS(CFITSIO_POINTER)
#undef CFITSIO_POINTER
};

#define QUOTE(word) #word
/* The long names are macros for the symbols. */
#define EXPAND(macro) QUOTE(macro)

/* cfitsio is loaded only for a FITS file: with the thirty libraries that it needs, it would add
 * milliseconds to every command. Returns NULL, and says why, if it is not installed. */
static const struct cfitsio *cfitsio_load(void)
{
    static struct cfitsio functions;
    void *library = dlopen("libcfitsio.so." EXPAND(CFITSIO_SONAME), RTLD_LAZY);
    bool ok = library != NULL;
#define FIND(name) ok = ok && (functions.name = dlsym(library, EXPAND(name))) != NULL;
    CFITSIO_FUNCTIONS(FIND)
    if (!ok)
        say("FITS files need the cfitsio library: %s", dlerror());
    return ok ? &functions : NULL;
}

/* ---- Header keys ---- */

#define BLOCK 2880
#define NEXT_HDU "XTENSION"

/* While `status` is not 0, every function of cfitsio does nothing. */
struct fits {
    struct table *table;
    const struct cfitsio *lib;
    fitsfile *file;
    int status;
    bool is_ascii;
};

static bool check_status(const struct fits *fits)
{
    char text[FLEN_STATUS];
    fits->lib->fits_get_errstatus(fits->status, text);
    return fits->status == 0 || COMPLAIN("%s: it is truncated, or its FITS header is damaged: %s",
                                         fits->table->input.name, text);
}

/* Reads a key of a column, numbered from 1, or with 0 a key of the table. If there is no such key,
 * leaves `value` alone and returns false. */
static bool read_key(struct fits *fits, const char *root, int column, int type, void *value)
{
    union {
        char text[FLEN_VALUE];
        LONGLONG integer;
        double real;
    } found;
    char key[FLEN_KEYWORD];
    snprintf(key, sizeof key, "%s%.0d", root, column);
    if (fits->status != 0)
        return false;
    if (fits->lib->fits_read_key(fits->file, type, key, &found, NULL, &fits->status) == 0) {
        memcpy(value, &found, type == TSTRING ? strlen(found.text) + 1 : sizeof found.real);
        return true;
    }
    if (fits->status == KEY_NO_EXIST || fits->status == VALUE_UNDEFINED)
        fits->status = 0;
    return false;
}

/* ---- Finding the table ---- */

static bool is_wanted(struct fits *fits, int hdu, const char *wanted)
{
    char name[FLEN_VALUE] = "", number[16];
    read_key(fits, "EXTNAME", 0, TSTRING, name);
    snprintf(number, sizeof number, "%d", hdu);
    return strcasecmp(name, wanted) == 0 || strcmp(number, wanted) == 0;
}

/* Moves to the first table that is `wanted`, which may be NULL for any. HDUs count from 0 here, as
 * users count them. */
static bool find_table(struct fits *fits, const char *wanted)
{
    const char *name = fits->table->input.name;
    int found = 0, tables = 0, type;
    for (int hdu = 0; fits->lib->fits_movabs_hdu(fits->file, hdu + 1, &type, &fits->status) == 0;
         hdu++) {
        if (type != IMAGE_HDU && (wanted == NULL || is_wanted(fits, hdu, wanted)) && tables++ == 0)
            found = hdu;
    }
    fits->status = fits->status == END_OF_FILE ? 0 : fits->status;
    if (!check_status(fits))
        return false;
    if (tables == 0 && wanted != NULL)
        return COMPLAIN("%s: it has no table with the name or number '%s' of --hdu", name, wanted);
    if (tables == 0)
        return COMPLAIN("%s: it has no table: it is an image, or truncated", name);
    if (tables > 1)
        say("%s: taking HDU %d, the first of %d tables; --hdu chooses another", name, found,
            tables);
    fits->lib->fits_movabs_hdu(fits->file, found + 1, &type, &fits->status);
    fits->is_ascii = type == ASCII_TBL;
    return check_status(fits);
}

/* ---- Columns ---- */

static void describe_ascii(struct fits *fits, int column, char *form, struct field *field,
                           char null[FLEN_VALUE])
{
    int type = TSTRING;
    long width = 0;
    LONGLONG first = 0;
    fits->lib->fits_ascii_tform(form, &type, &width, &field->places, &fits->status);
    read_key(fits, "TBCOL", column, TLONGLONG, &first);
    field->kind = type == TSTRING ? FIELD_TEXT : FIELD_DIGITS;
    field->size = (size_t)width;
    field->offset = (size_t)first - 1;
    if (read_key(fits, "TNULL", column, TSTRING, null))
        field->null_digits = null + strspn(null, " ");
}

/* Fills in the field of a binary table's column, and returns how many values the column has. */
static uint64_t describe_binary(struct fits *fits, int column, char *form, struct field *field)
{
    int type = TSTRING;
    long width = 0;
    LONGLONG repeat = 0;
    char shape[FLEN_VALUE] = "";
    fits->lib->fits_binary_tformll(form, &type, &repeat, &width, &fits->status);
    uint64_t count = MIN((uint64_t)repeat, 8 * MAX_ROW_SIZE);
    field->size = (size_t)width;
    field->big_endian = true;
    switch (type) {
    case TBYTE:
    case TSHORT:
    case TLONG:
    case TLONGLONG:
        field->kind = type == TBYTE ? FIELD_UNSIGNED : FIELD_SIGNED;
        field->has_null = read_key(fits, "TNULL", column, TLONGLONG, &field->null);
        return count;
    case TFLOAT:
    case TDOUBLE:
        field->kind = FIELD_FLOAT;
        return count;
    case TSTRING:
    case TLOGICAL:
        read_key(fits, "TDIM", column, TSTRING, shape);
        /* An array of strings is not read. */
        field->kind = strchr(shape, ',') == NULL ? FIELD_TEXT : FIELD_OPAQUE;
        field->size = count;
        return 1;
    case TBIT:
        field->size = howmany(count, 8);
        return 1;
    default: /* complex, or where in the heap an array of variable length is */
        field->size = count * (type > 0 ? field->size : strpbrk(form, "Qq") != NULL ? 16 : 8);
        return 1;
    }
}

/* Adds a column that starts at `offset`, and moves that to its end. */
static bool add_column(struct fits *fits, int column, size_t *offset)
{
    struct table *table = fits->table;
    char name[FLEN_VALUE] = "", form[FLEN_VALUE] = "", unit[FLEN_VALUE] = "", null[FLEN_VALUE];
    struct field field = {.kind = FIELD_OPAQUE, .offset = *offset, .scale = 1};
    read_key(fits, "TTYPE", column, TSTRING, name);
    read_key(fits, "TFORM", column, TSTRING, form);
    read_key(fits, "TUNIT", column, TSTRING, unit);
    read_key(fits, "TSCAL", column, TDOUBLE, &field.scale);
    read_key(fits, "TZERO", column, TDOUBLE, &field.zero);
    field.is_scaled = field.scale != 1 || field.zero != 0;
    uint64_t count = 1;
    if (fits->is_ascii)
        describe_ascii(fits, column, form, &field, null);
    else
        count = describe_binary(fits, column, form, &field);

    size_t row_size = ((const struct fixed_rows *)table->reader)->row_size;
    *offset = field.offset + count * field.size;
    if (fits->status == 0 &&
        (field.offset > row_size || field.size > row_size || *offset > row_size))
        fits->status = COL_TOO_WIDE;
    if (!check_status(fits))
        return false;
    uint32_t first = table->width;
    bool ok = count != 1 ? fixed_rows_add_array(table, name, field, count)
                         : fixed_rows_add_field(table, name, &field) != NULL;
    for (uint32_t added = first; added < table->width; added++)
        table->columns[added].unit = unit_copy(unit);
    return ok;
}

/* ---- Rows ---- */

/* Rows that the header leaves out would show in the padding, or where the next HDU should be. */
static bool check_padding(struct table *table, uint64_t end)
{
    uint64_t size = table->input.size - table->input.consumed, padded = roundup(end, BLOCK);
    if (size < padded)
        return fixed_rows_wrong_size(table, "fewer");
    char tail[2 * BLOCK];
    size_t length = MIN(size, padded + BLOCK) - end;
    if (!input_read_at(&table->input, end, tail, length))
        return false;
    size_t blank = 0;
    while (blank < length && (tail[blank] == '\0' || tail[blank] == ' '))
        blank++;
    bool goes_on = blank == padded - end && length - blank >= strlen(NEXT_HDU) &&
                   memcmp(tail + blank, NEXT_HDU, strlen(NEXT_HDU)) == 0;
    return blank == length || goes_on || fixed_rows_wrong_size(table, "more");
}

static bool describe_rows(struct fits *fits)
{
    struct table *table = fits->table;
    struct fixed_rows *fixed = table->reader;
    LONGLONG row_size = 0, rows = 0, heap = 0, columns = 0, start = 0;
    read_key(fits, "NAXIS", 1, TLONGLONG, &row_size);
    read_key(fits, "NAXIS", 2, TLONGLONG, &rows);
    read_key(fits, "PCOUNT", 0, TLONGLONG, &heap);
    read_key(fits, "TFIELDS", 0, TLONGLONG, &columns);
    fits->lib->fits_get_hduaddrll(fits->file, NULL, &start, NULL, &fits->status);
    fixed->row_size = (size_t)row_size;
    fixed->max_tail = UNKNOWN;
    table->rows = (uint64_t)rows & INT64_MAX;

    size_t offset = 0;
    for (int column = 1; column <= columns; column++) {
        if (!add_column(fits, column, &offset))
            return false;
    }
    return check_status(fits) && fixed_rows_read_header(table, NULL, (uint64_t)start) &&
           fixed_rows_begin(table) &&
           check_padding(table,
                         table->rows * fixed->row_size + MIN((uint64_t)heap, table->input.size));
}

static bool open_fits(struct table *table, const struct hints *hints)
{
    fixed_rows_new(table, sizeof(struct fixed_rows), hints);
    struct fits fits = {.table = table, .lib = cfitsio_load()};
    if (fits.lib == NULL || !input_make_seekable(&table->input))
        return false;
    /* The file is opened by its descriptor, so that cfitsio cannot interpret its name. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", table->input.fd);
    fits.lib->fits_open_diskfile(&fits.file, path, READONLY, &fits.status);
    if (!check_status(&fits))
        return false;
    bool ok = find_table(&fits, hints->hdu) && describe_rows(&fits);
    fits.lib->fits_close_file(fits.file, &(int){0});
    return ok;
}

const struct format fits_format = {open_fits, fixed_rows_read, fixed_rows_close, NULL};
