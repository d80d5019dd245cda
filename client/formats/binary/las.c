/* The reader of ASPRS LAS 1.0 to 1.4: a header, records of variable length, the points, and from
 * 1.3 on perhaps more such records. */
#include <math.h>
#include <sys/param.h>

#include "client/formats/binary/fixed_rows.h"

#define COMPRESSED 0xc0 /* bits of the point format */
#define LAST_FORMAT 10
#define FIRST_WIDE_FORMAT 6
#define NARROW_WITHHELD 0x80 /* the bit that marks a point as deleted, from version 1.1 */
#define WIDE_WITHHELD 0x04
#define EXTENDED_RECORD_SIZE 60 /* at least */

struct las_header {
    char signature[4];
    uint8_t source[20];
    uint8_t major, minor;
    uint8_t maker[68];
    uint16_t size;
    uint32_t points_at, records;
    uint8_t format;
    uint16_t point_size;
    uint32_t legacy_points, legacy_returns[5];
    double scales[AXES], offsets[AXES], bounds[2 * AXES];
    /* From 1.3. */
    uint64_t waveforms_at;
    /* From 1.4. */
    uint64_t extended_at;
    uint32_t extended_records;
    uint64_t points;
} __attribute__((packed));

/* For each point format: its size, and the offset of each optional field, or 0 if it lacks that. */
static const struct {
    uint8_t size, time, colour, infrared;
} formats[LAST_FORMAT + 1] = {
    {20, 0, 0, 0},    {28, 20, 0, 0},  {26, 0, 20, 0},   {34, 20, 28, 0},
    {57, 20, 0, 0},   {63, 20, 28, 0}, {30, 22, 0, 0},   {36, 22, 30, 0},
    {38, 22, 30, 36}, {59, 22, 0, 0},  {67, 22, 30, 36},
};

static void add_unsigned(struct table *table, const char *name, size_t offset, size_t size)
{
    fixed_rows_add_field(table, name,
                         &(struct field){.kind = FIELD_UNSIGNED, .size = size, .offset = offset});
}

static void add_bits(struct table *table, const char *name, size_t offset, uint8_t shift,
                     uint8_t bits)
{
    const struct field field = {
        .kind = FIELD_UNSIGNED, .size = 1, .offset = offset, .bits = bits, .shift = shift};
    fixed_rows_add_field(table, name, &field);
}

static void add_fields(struct table *table, const struct las_header *header)
{
    static const char *const axes[] = {"x", "y", "z"}, *const colours[] = {"red", "green", "blue"};
    for (size_t axis = 0; axis < AXES; axis++) {
        const struct field field = {.kind = FIELD_SIGNED,
                                    .size = 4,
                                    .offset = 4 * axis,
                                    .is_scaled = true,
                                    .scale = header->scales[axis],
                                    .zero = header->offsets[axis]};
        fixed_rows_add_field(table, axes[axis], &field);
    }
    table->is_point_cloud = true;

    bool wide = header->format >= FIRST_WIDE_FORMAT;
    uint8_t return_bits = wide ? 4 : 3;
    add_unsigned(table, "intensity", 12, 2);
    add_bits(table, "return_number", 14, 0, return_bits);
    add_bits(table, "number_of_returns", 14, return_bits, return_bits);
    add_bits(table, "classification", wide ? 16 : 15, 0, wide || header->minor == 0 ? 8 : 5);
    add_unsigned(table, "user_data", 17, 1);
    add_unsigned(table, "point_source_id", wide ? 20 : 18, 2);

    size_t time = formats[header->format].time, colour = formats[header->format].colour;
    if (time > 0)
        fixed_rows_add_field(table, "gps_time",
                             &(struct field){.kind = FIELD_FLOAT, .size = 8, .offset = time});
    for (size_t i = 0; colour > 0 && i < sizeof colours / sizeof *colours; i++)
        add_unsigned(table, colours[i], colour + 2 * i, 2);
    if (formats[header->format].infrared > 0)
        add_unsigned(table, "nir", formats[header->format].infrared, 2);
}

/* How many bytes of the header its version defines. */
static size_t known_size(const struct las_header *header)
{
    return header->minor < 3    ? offsetof(struct las_header, waveforms_at)
           : header->minor == 3 ? offsetof(struct las_header, extended_at)
                                : sizeof *header;
}

static bool read_header(struct table *table, struct las_header *header)
{
    size_t oldest = offsetof(struct las_header, waveforms_at);
    if (!fixed_rows_read_header(table, header, oldest))
        return false;
    if (header->major != 1 || header->minor > 4)
        return COMPLAIN("%s: it is LAS %u.%u, not 1.0 to 1.4", table->input.name, header->major,
                        header->minor);
    if (header->format & COMPRESSED) {
        unsupported_report_laz(&table->input);
        return false;
    }
    return fixed_rows_read_header(table, (char *)header + oldest, known_size(header) - oldest);
}

/* Returns what is wrong with the header, or NULL. */
static const char *header_error(const struct las_header *header)
{
    if (header->size < known_size(header) || header->points_at < header->size)
        return "it puts the points within itself";
    if (header->format > LAST_FORMAT)
        return "its point format is unknown";
    if (header->point_size < formats[header->format].size)
        return "its points are too short for their format";
    if (header->points != 0 && header->legacy_points != 0 &&
        header->points != header->legacy_points)
        return "its two counts of points differ";
    for (size_t axis = 0; axis < AXES; axis++) {
        if (!isnormal(header->scales[axis]) || !isfinite(header->offsets[axis]))
            return "a scale is 0, or a scale or an offset is not finite";
    }
    return NULL;
}

/* Sets how many bytes may follow the points. Less than one point may be padding; more would be
 * points that the header leaves out. */
static bool measure_tail(struct table *table, const struct las_header *header)
{
    struct fixed_rows *fixed = table->reader;
    fixed->max_tail = header->point_size - 1U;
    uint64_t next = header->extended_records > 0 ? header->extended_at : UNKNOWN;
    if (header->waveforms_at > 0)
        next = MIN(next, header->waveforms_at);
    if (next == UNKNOWN)
        return true;
    uint64_t space = next - MIN(next, header->points_at);
    if (space / header->point_size != table->rows)
        return fixed_rows_wrong_size(table,
                                     space / header->point_size < table->rows ? "fewer" : "more");
    fixed->min_tail = space % header->point_size + EXTENDED_RECORD_SIZE;
    fixed->max_tail = UNKNOWN;
    return true;
}

static bool open_las(struct table *table, const struct hints *hints)
{
    struct fixed_rows *fixed = fixed_rows_new(table, sizeof *fixed, hints);
    struct las_header header = {0};
    if (!read_header(table, &header))
        return false;
    const char *error = header_error(&header);
    if (error != NULL)
        return COMPLAIN("%s: its LAS header is damaged: %s", table->input.name, error);
    add_fields(table, &header);
    bool is_wide = header.format >= FIRST_WIDE_FORMAT;
    table->can_withhold = is_wide || header.minor > 0;
    fixed->withheld =
        (struct bit_flag){.offset = 15, .mask = is_wide ? WIDE_WITHHELD : NARROW_WITHHELD};
    table->rows = MIN(MAX(header.points, header.legacy_points), UNKNOWN - 1);
    fixed->row_size = header.point_size;
    return fixed_rows_read_header(table, NULL, header.points_at - known_size(&header)) &&
           measure_tail(table, &header) && fixed_rows_begin(table);
}

const struct format las_format = {open_las, fixed_rows_read, fixed_rows_close, NULL};
