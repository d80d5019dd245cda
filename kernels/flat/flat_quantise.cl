/* Makes the int8 copy of a flat index's points, once, as they come to a device; and that of the
 * queries, as their scan begins. A work-group takes a row.
 *
 * Defines: those of flat.h and product.h. */
#include "kernels/flat/flat.h"
#include "kernels/flat/margin.h"
#include "kernels/flat/product.h"

/* Between these, no product of two rows' terms overflows or underflows. */
#define LEAST_EXTENT 0x1p-50F
#define MOST_EXTENT 0x1p40F

/* What rounding takes off a code is rounded up to one part in this many, and summed exactly. */
#define RESIDUAL_STEPS 256

#define EACH_OWN_COLUMN(column) \
    for (uint column = 4 * get_local_id(0); column < CODE_COLUMNS(DIMENSIONS); column += 4 * GROUP)

/* Under dot, moving a query would change the order of its neighbours. */
INLINE float4 scaled(global const real *row, global const real *centre, uint column, bool is_query)
{
    real4 origin = IS_DOT && is_query ? 0 : read_columns(centre, column);
    return convert_float4((read_columns(row, column) - origin) * SCALING(centre));
}

INLINE uint sum_of_squares(int4 values)
{
    int4 squares = values * values;
    return squares.x + squares.y + squares.z + squares.w;
}

/* Stores the codes as the nth point, or the nth query. */
INLINE quantised quantise(local uint *room, global const real *row, global const real *centre,
                          global void *codes, size_t nth, bool is_query)
{
    uint4 largest = as_uint(LEAST_EXTENT);
    EACH_OWN_COLUMN (column)
        largest = max(largest, as_uint4(fabs(scaled(row, centre, column, is_query))));
    float extent =
        as_float(group_max(room, max(max(largest.x, largest.y), max(largest.z, largest.w))));
    bool fits = extent <= MOST_EXTENT;

    uint squares = 0, residuals = 0;
    EACH_OWN_COLUMN (column) {
        float4 exact = fits ? scaled(row, centre, column, is_query) * (LARGEST_CODE / extent) : 0;
        float4 rounded = rint(exact);
        squares += sum_of_squares(convert_int4(rounded));
        residuals += sum_of_squares(convert_int4(fabs(exact - rounded) * RESIDUAL_STEPS) + 1);
        if (is_query)
            store_query_codes(codes, nth, column, convert_char4(rounded));
        else
            store_point_codes(codes, nth, column, convert_char4(rounded));
    }
    float scale = fits ? extent / LARGEST_CODE : NAN;
    float length = scale * sqrt((float)group_sum(room, squares));
    float error = scale * sqrt((float)group_sum(room, residuals)) / RESIDUAL_STEPS;
    return (quantised){scale, error * (1 + 0x1p-10F) + length * ROUNDING + 0x1p-40F, length};
}

/* The last panel is filled up with the last point, which the filter lists only once. */
GROUP_KERNEL flat_quantise(global const real *restrict points, uint point_count,
                           global const real *restrict centre, uint first, uint count,
                           global char *restrict point_codes,
                           global struct point_terms *restrict point_terms)
{
    local uint room[GROUP];
    for (uint nth = get_group_id(0); nth < count; nth += get_num_groups(0)) {
        size_t point = first + nth;
        global const real *row = points + min(point, (size_t)point_count - 1) * DIMENSIONS;
        struct point_terms terms = terms_of(quantise(room, row, centre, point_codes, point, false));
        if (get_local_id(0) == 0)
            point_terms[point] = terms;
    }
}

/* ---- Queries ---- */

/* A query's product with the centre, and the sum of its terms' sizes. Work-item 0 gets them. */
INLINE real2 multiply_by_centre(local real2 *sums, global const real *row,
                                global const real *centre)
{
    real4 sum = 0, size = 0;
    EACH_OWN_COLUMN (column) {
        real4 products = read_columns(row, column) * read_columns(centre, column);
        sum += products;
        size += fabs(products);
    }
    sums[get_local_id(0)] =
        (real2)(sum.x + sum.y + sum.z + sum.w, size.x + size.y + size.z + size.w);
    group_barrier(CLK_LOCAL_MEM_FENCE);
    real2 all = 0;
    for (uint item = 0; get_local_id(0) == 0 && item < GROUP; item++)
        all += sums[item];
    return all;
}

INLINE struct key_range range_of(search in, global const struct key_range *key_ranges, uint row)
{
    if (key_ranges)
        return key_ranges[row];
    query_params params = params_of(in, row);
    return (struct key_range){.last_key = params.max_key,
                              .last_id = NO_ID,
                              .excluded_id = params.excluded_id,
                              .first_result = params.first_result,
                              .results = params.k};
}

INLINE void end_range_by(struct key_range *range, neighbour last)
{
    if (before(last, LAST_OF(*range))) {
        range->last_key = last.key;
        range->last_id = last.id;
    }
}

/* Takes queries from the `first` of the batch, or of those that are `listed`. Their ranges are in
 * `key_ranges`, or else are those of their groups. One that `selects` its k nearest ends at the
 * last of its results so far. */
GROUP_KERNEL flat_begin(FLAT_ARGUMENTS, global const struct flat_retry *restrict listed, uint first,
                        global const struct key_range *restrict key_ranges, uint selects,
                        global query_code *restrict query_codes)
{
    local uint room[GROUP];
    local real2 sums[GROUP];
    const search in = SEARCH;
    uint nth = get_group_id(0), row = listed ? listed[first + nth].row : first + nth;
    global const real *coordinates = in.queries + (size_t)row * DIMENSIONS;
    quantised query = quantise(room, coordinates, centre, query_codes, nth, true);
    real2 offset = IS_DOT ? multiply_by_centre(sums, coordinates, centre) : 0;

    /* The filter takes whole blocks of queries, so those after the last pass nothing. */
    for (uint spare = count + get_local_id(0);
         nth == 0 && spare < (count + FILTER_QUERIES - 1) / FILTER_QUERIES * FILTER_QUERIES;
         spare += GROUP)
        tests[spare] = (struct query_test){.limit = -INFINITY};
    if (get_local_id(0) > 0)
        return;
    if (first + nth == 0)
        counters->unfinished = counters->overflow = 0;

    struct key_range range = range_of(in, key_ranges, row);
    if (listed)
        end_range_by(&range, neighbour_of((bits)listed[first + nth].last_key, NO_ID));
    if (selects)
        end_range_by(&range, result_at(in, range.first_result + range.results - 1));
    scanned[nth] = (struct flat_query){
        .range = range,
        .offset = as_bits(offset.x),
        .slack = as_bits(2 * CHAIN_ROUNDING * offset.y + CHAIN_UNDERFLOW),
        .scale = query.scale,
        .error = query.error,
        .length = query.length,
        .row = row,
    };
    tests[nth] = test_for(scanned + nth, centre, (bits)range.last_key);
}

/* Lists the queries whose ranges are not empty, as the `retries`. */
GROUP_KERNEL flat_list_queries(FLAT_ARGUMENTS, global const struct key_range *restrict key_ranges)
{
    EACH_OWN (row, query_count) {
        if (!before(LAST_OF(key_ranges[row]), FIRST_OF(key_ranges[row])))
            retries[atomic_inc(&counters->unfinished)] =
                (struct flat_retry){key_ranges[row].last_key, row};
    }
}
