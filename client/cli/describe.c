#include "client/cli/describe.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "client/common/dtype.h"
#include "client/formats/console.h"

json_t *describe_text(const char *text)
{
    char *plain = must(strdup(text));
    text_make_plain(plain);
    json_t *string = must(json_string(plain));
    free(plain);
    return string;
}

/* A value for each column, or none. JSON has no infinity, so an axis that does not wrap is null. */
static json_t *describe_reals(const knnd_index *index, const double *values)
{
    json_t *reals = must(json_array());
    for (uint32_t j = 0; values != NULL && j < knnd_index_dimensions(index); j++)
        json_array_append_new(reals, isfinite(values[j]) ? json_real(values[j]) : json_null());
    return reals;
}

json_t *describe_index(const knnd_index *index)
{
    json_t *columns = must(json_array());
    for (size_t i = 0; knnd_index_column(index, i) != NULL; i++)
        json_array_append_new(columns, describe_text(knnd_index_column(index, i)));
    /* The generation is a string, because many readers of JSON round 64-bit numbers. */
    json_t *description = must(json_pack(
        "{so sI sI ss ss so sb so sI ss sI sI sb sI so so so}", "name",
        describe_text(knnd_index_name(index)), "points", (json_int_t)knnd_index_points(index),
        "dimensions", (json_int_t)knnd_index_dimensions(index), "dtype",
        knnd_dtype_name(knnd_index_dtype(index)), "metric",
        knnd_metric_name(knnd_index_metric(index)), "box",
        describe_reals(index, knnd_index_box(index)), "labelled", knnd_index_labelled(index),
        "generation", json_sprintf("%016" PRIx64, knnd_index_generation(index)), "device_bytes",
        (json_int_t)knnd_index_device_bytes(index), "placement",
        knnd_placement_name(knnd_index_placement(index)), "devices",
        (json_int_t)knnd_index_devices(index), "chunks", (json_int_t)knnd_index_chunks(index),
        "flat", knnd_index_flat(index), "rows", (json_int_t)knnd_index_rows(index), "columns",
        columns, "lowest", describe_reals(index, knnd_index_lowest(index)), "highest",
        describe_reals(index, knnd_index_highest(index))));
    if (knnd_index_metric(index) == KNND_MATCH)
        json_object_set_new(description, "keywords",
                            json_integer((json_int_t)knnd_index_keywords(index)));
    if (knnd_index_gram(index) > 0)
        json_object_set_new(description, "gram", json_integer(knnd_index_gram(index)));
    if (dtype_is_textual(knnd_index_dtype(index)))
        json_object_set_new(description, "ignore_case",
                            json_boolean(knnd_index_ignores_case(index)));
    if (knnd_index_coordinate_unit(index) != NULL)
        json_object_set_new(description, "coordinate_unit",
                            describe_text(knnd_index_coordinate_unit(index)));
    return description;
}

int round_trip_digits(double real)
{
    int digits = DBL_DIG;
    for (char text[32]; digits < DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    return digits;
}

/* Jansson takes one precision for all. Reals in an array are coordinates, and must read back
 * exactly; the others are measurements. */
static int digits_for(const json_t *value)
{
    int digits = DBL_DIG;
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *each = json_array_get(value, i);
        int inner =
            json_is_real(each) ? round_trip_digits(json_real_value(each)) : digits_for(each);
        digits = MAX(digits, inner);
    }
    for (void *at = json_object_iter((json_t *)value); at != NULL;
         at = json_object_iter_next((json_t *)value, at)) {
        int inner = digits_for(json_object_iter_value(at));
        digits = MAX(digits, inner);
    }
    return digits;
}

static void print_json(const json_t *value)
{
    json_dumpf(value, stdout,
               JSON_ENCODE_ANY | JSON_INDENT(2) | JSON_REAL_PRECISION(digits_for(value)));
}

static void print_plainly(const json_t *value)
{
    if (json_is_string(value)) {
        fputs(json_string_value(value), stdout);
    } else if (json_is_null(value)) {
        fputs("none", stdout);
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            fputs(i > 0 ? ", " : "", stdout);
            print_plainly(json_array_get(value, i));
        }
    } else {
        print_json(value);
    }
}

static void print_members(json_t *object)
{
    const char *key;
    json_t *value;
    size_t width = 0;
    json_object_foreach(object, key, value) width = MAX(width, strlen(key));
    json_object_foreach(object, key, value)
    {
        if (json_is_array(value) && json_array_size(value) == 0)
            continue;
        printf("%-*s  ", (int)width, key);
        print_plainly(value);
        putchar('\n');
    }
}

void describe_print(json_t *value, bool json)
{
    progress_clear();
    if (json) {
        print_json(value);
        putchar('\n');
    } else {
        print_members(value);
    }
    json_decref(value);
}
