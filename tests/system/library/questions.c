/* libknnd's questions and outputs, against the daemon at $KNND_SERVER, which test_library.py
 * provides. */
#include "tests/testing.h"

#include <math.h>

#include "client/include/knnd.h"

/* The index "axis" is the points 0, 1, 2... of a line, with labels that no double holds. */
#define POINTS 70000
#define LABEL(row) (INT64_MAX - 2 * (int64_t)(row))

static knnd_client *client;
static knnd_query *query;
static float points[POINTS];
static int64_t labels[POINTS];
static double radii[POINTS];
static uint32_t counts[POINTS];

static void commit_and_free(knnd_upload *upload, knnd_report **report)
{
    assert_int_equal(knnd_commit(upload, report), KNND_OK);
    knnd_upload_free(upload);
}

static int set_up(void **state)
{
    (void)state;
    for (int i = 0; i < POINTS; i++) {
        points[i] = (float)i;
        labels[i] = LABEL(i);
        radii[i] = i % 4;
    }
    client = knnd_client_new();
    query = knnd_query_new("axis");
    require(client != NULL && query != NULL && knnd_connect(client, NULL) == KNND_OK);
    knnd_upload *upload = knnd_upload_new(client, "axis", KNND_F32, 1);
    knnd_upload_set_labelled(upload, true);
    require(knnd_append(upload, points, labels, POINTS) == KNND_OK);
    commit_and_free(upload, NULL);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    knnd_query_free(query);
    knnd_client_free(client);
    return 0;
}

/* ---- Lists ---- */

/* A receiver's state, for checking the lists of queries that lie at their own row's number. */
struct list_checker {
    knnd_detail detail;
    bool row_numbers;
    uint64_t row, rank; /* that come next */
    size_t pieces, continued, max_pieces;
};

/* The neighbour at this rank. The row must be an end of the line, or its list reach neither end. */
static int64_t neighbour_of(int64_t row, int64_t rank)
{
    if (row == 0 || row == POINTS - 1)
        return row == 0 ? rank : row - rank;
    return rank % 2 == 1 ? row - (rank + 1) / 2 : row + rank / 2;
}

static void check_neighbour(const struct list_checker *checker, const knnd_lists *piece, size_t at)
{
    int64_t row = (int64_t)checker->row, id = neighbour_of(row, (int64_t)checker->rank);
    float distance = (float)llabs(id - row);
    require(piece->ids[at] == (checker->row_numbers ? id : LABEL(id)));
    require(piece->distances == NULL || ((const double *)piece->distances)[at] == distance);
    require(piece->keys == NULL || ((const double *)piece->keys)[at] == distance * distance);
}

static bool check_lists(const knnd_lists *piece, void *context)
{
    struct list_checker *checker = context;
    require(piece->rows > 0 && piece->first_row == checker->row);
    require((piece->distances != NULL) == (checker->detail >= KNND_WITH_DISTANCES));
    require((piece->keys != NULL) == (checker->detail == KNND_WITH_KEYS));
    require(((uintptr_t)piece->ids | (uintptr_t)piece->distances | (uintptr_t)piece->keys) % 8 ==
            0);

    size_t at = 0;
    for (size_t row = 0; row < piece->rows; row++) {
        for (uint32_t i = 0; i < piece->counts[row]; i++, checker->rank++)
            check_neighbour(checker, piece, at++);
        if (row + 1 < piece->rows || !piece->continued) {
            counts[checker->row++] = (uint32_t)checker->rank;
            checker->rank = 0;
        }
    }
    require(at == piece->total);
    checker->continued += piece->continued;
    return ++checker->pieces != checker->max_pieces;
}

static knnd_status list_rows(struct list_checker *checker, size_t rows)
{
    memset(counts, 0, sizeof counts);
    knnd_query_set_points(query, KNND_F32, points + checker->row, rows, 1);
    knnd_query_set_first_row(query, checker->row);
    knnd_query_set_row_numbers(query, checker->row_numbers);
    knnd_query_set_list_output(query, checker->detail, KNND_F64, check_lists, checker);
    return knnd_search(client, query);
}

static void lists_come_in_order_with_any_detail(void **state)
{
    (void)state;
    knnd_query_set_radii(query, radii + 3);
    for (knnd_detail detail = KNND_WITH_IDS; detail <= KNND_WITH_KEYS; detail++) {
        struct list_checker checker = {detail, .row_numbers = detail == KNND_WITH_KEYS, .row = 3};
        assert_int_equal(list_rows(&checker, POINTS - 6), KNND_OK);
        for (int i = 3; i < POINTS - 3; i++)
            require(counts[i] == 2 * radii[i] + 1);
    }

    struct list_checker checker = {.detail = KNND_WITH_DISTANCES};
    knnd_query_set_k(query, 3);
    assert_int_equal(list_rows(&checker, 0), KNND_OK);
    assert_int_equal(checker.pieces, 0);
    assert_int_equal(list_rows(&checker, POINTS), KNND_OK);
    assert_true(checker.row == POINTS && counts[POINTS - 1] == 3);
}

static void a_long_list_is_continued(void **state)
{
    (void)state;
    struct list_checker checker = {.detail = KNND_WITH_KEYS};
    knnd_query_set_radii(query, (double[]){INFINITY, 1});
    assert_int_equal(list_rows(&checker, 2), KNND_OK);
    assert_true(checker.continued > 0);
    assert_memory_equal(counts, ((uint32_t[]){POINTS, 3, 0}), 3 * sizeof *counts);
}

static void a_receiver_can_stop_its_call(void **state)
{
    (void)state;
    struct list_checker checker = {.detail = KNND_WITH_IDS, .max_pieces = 2};
    knnd_query_set_radius(query, INFINITY);
    assert_int_equal(list_rows(&checker, 100), KNND_CANCELLED);

    struct list_checker next = {.detail = KNND_WITH_IDS};
    assert_int_equal(list_rows(&next, 1), KNND_OK);
    assert_int_equal(counts[0], POINTS);
    assert_int_equal(checker.pieces, 2);
}

/* ---- Arrays ---- */

static void counts_and_kth_distances_span_requests(void **state)
{
    (void)state;
    knnd_query_set_own_rows(query, 3, POINTS - 6);
    knnd_query_set_radii(query, radii);
    knnd_query_set_output(query, NULL, KNND_F32, NULL, counts);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    for (int i = 0; i < POINTS - 6; i++)
        require(counts[i] == 2 * radii[i]);

    static double kth[POINTS];
    knnd_query_set_own_rows(query, 0, POINTS);
    knnd_query_set_k(query, 4);
    knnd_query_set_max_distance(query, 3);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    knnd_query_set_kth_output(query, KNND_F64, kth);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_true(counts[0] == 3 && kth[0] == INFINITY && kth[1] == 3);
    for (int i = 2; i < POINTS - 2; i++)
        require(counts[i] == 4 && kth[i] == 2);
}

/* Enough ids to be written past the cache, with short rows of every length among the full. */
static void invalid_rows_are_skipped_in_every_request(void **state)
{
    (void)state;
    for (int i = 2; i < POINTS; i += 3)
        points[i] = NAN;
    knnd_query_set_radius(query, 0);
    knnd_query_set_points(query, KNND_F32, points, POINTS, 1);
    knnd_query_set_output(query, NULL, KNND_F32, NULL, counts);
    assert_int_equal(knnd_search(client, query), KNND_INVALID);
    knnd_query_set_skip_invalid(query, true);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    for (int i = 0; i < POINTS; i++)
        require(counts[i] == (i % 3 != 2));
}

static void a_large_array_has_every_id_in_its_place(void **state)
{
    (void)state;
    enum {
        ROWS = 2000,
        K = 601,
        REACH = 1000
    };
    static int64_t ids[ROWS][K];
    static float centres[ROWS];
    for (int row = 0; row < ROWS; row++)
        centres[row] = (float)(row % 3 == 2 ? row / 3 - REACH - 1 : REACH + row);
    knnd_query_set_k(query, K);
    knnd_query_set_max_distance(query, REACH);
    knnd_query_set_points(query, KNND_F32, centres, ROWS, 1);
    knnd_query_set_output(query, ids[0], KNND_F32, NULL, NULL);
    for (int by_row = 0; by_row <= 1; by_row++) {
        knnd_query_set_row_numbers(query, by_row);
        assert_int_equal(knnd_search(client, query), KNND_OK);
        for (int at = 0; at < ROWS * K; at++) {
            int row = at / K, rank = at % K;
            int64_t id = row % 3 == 2 ? rank : neighbour_of(REACH + row, rank);
            bool is_padding = row % 3 == 2 && rank >= row / 3;
            require(ids[row][rank] == (is_padding ? -1 : by_row ? id : LABEL(id)));
        }
    }
}

static void pairs_are_summed_afresh_for_each_call(void **state)
{
    (void)state;
    /* As many edges as can be, which must leave room for the rows in a small frame. */
    static double edges[2049];
    static uint64_t bins[COUNT(edges) - 1];
    for (size_t i = 0; i < COUNT(edges); i++)
        edges[i] = 1 + (double)i / 1024;
    uint64_t below, above, all = (uint64_t)POINTS * POINTS;
    knnd_query_set_edges(query, edges, COUNT(edges) - 1);
    knnd_query_set_points(query, KNND_F32, points, POINTS, 1);
    knnd_query_set_pairs_output(query, bins, &below, &above);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_true(below == POINTS && bins[0] == 2 * POINTS - 2 && bins[1024] == 2 * POINTS - 4);
    assert_true(above == all - below - bins[0] - bins[1024]);

    knnd_query_set_own_rows(query, 5, 1);
    knnd_query_set_pairs_output(query, bins, NULL, NULL);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_true(bins[0] == 2 && bins[1] == 0 && bins[1024] == 2);
}

static void a_query_forgets_what_was_replaced(void **state)
{
    (void)state;
    float keys[2] = {-1, -1};
    knnd_query_set_k(query, 1);
    knnd_query_set_own_rows(query, 5, 1);
    knnd_query_set_output(query, NULL, KNND_F32, NULL, counts);
    knnd_query_set_keys_output(query, keys);

    knnd_query_set_points(query, KNND_F32, points, 2, 1);
    knnd_query_set_output(query, NULL, KNND_F32, NULL, counts);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_true(keys[0] == -1 && keys[1] == -1);

    struct list_checker checker = {.detail = KNND_WITH_IDS};
    knnd_query_set_list_output(query, checker.detail, KNND_F64, check_lists, &checker);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_int_equal(checker.row, 2);

    /* A first row numbers the caller's points, and does not move a self-join. */
    int64_t id;
    knnd_query_set_own_rows(query, 5, 1);
    knnd_query_set_first_row(query, 100);
    knnd_query_set_output(query, &id, KNND_F32, NULL, NULL);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_int_equal(id, LABEL(4));
}

static void assert_invalid(const char *why)
{
    assert_int_equal(knnd_search(client, query), KNND_INVALID);
    assert_contains(knnd_error(client), why);
}

static void an_output_must_fit_its_question(void **state)
{
    (void)state;
    knnd_query_set_own_rows(query, 0, 1);
    assert_invalid("needs a question");
    knnd_query_set_edges(query, radii, 0);
    assert_invalid("two edges");
    knnd_query_set_edges(query, radii, 1);
    assert_invalid("go only with each other");
    knnd_query_set_radii(query, NULL);
    assert_invalid("radii are NULL");
    knnd_query_set_radius(query, 1);
    knnd_query_set_output(query, labels, KNND_F32, NULL, NULL);
    assert_invalid("only counts, or lists");
    knnd_query_set_kth_output(query, KNND_F64, radii);
    assert_invalid("only counts, or lists");
    knnd_query_set_list_output(query, KNND_WITH_IDS, KNND_F32, NULL, NULL);
    assert_invalid("output is NULL");
    knnd_query_set_list_output(query, 0, KNND_F32, check_lists, NULL);
    assert_invalid("knnd_detail");
    knnd_query_set_list_output(query, KNND_WITH_DISTANCES, 0, check_lists, NULL);
    assert_invalid("KNND_F32 or KNND_F64");
    knnd_query_set_keys_output(query, radii);
    assert_invalid("array of keys");
}

/* ---- Indexes ---- */

static double distance_to(const double *point, uint32_t dimensions)
{
    double distance;
    knnd_query_set_k(query, 1);
    knnd_query_set_points(query, KNND_F64, point, 1, dimensions);
    knnd_query_set_kth_output(query, KNND_F64, &distance);
    require(knnd_search(client, query) == KNND_OK);
    return distance;
}

static void an_index_has_a_metric_and_a_box(void **state)
{
    (void)state;
    const double box[] = {10, INFINITY}, origin[] = {0, 0};
    knnd_report *report;
    knnd_upload *upload = knnd_upload_new(client, "axis", KNND_F64, 2);
    knnd_upload_set_metric(upload, KNND_MANHATTAN);
    assert_int_equal(knnd_upload_set_box(upload, box), KNND_OK);
    assert_int_equal(knnd_append(upload, origin, NULL, 1), KNND_OK);
    commit_and_free(upload, &report);
    const knnd_index *index = knnd_report_index(report, 0);
    assert_string_equal(knnd_metric_name(knnd_index_metric(index)), "manhattan");
    assert_memory_equal(knnd_index_box(index), box, sizeof box);
    assert_false(knnd_index_labelled(index));
    knnd_report_free(report);
    assert_true(distance_to((double[]){9, 9}, 2) == 10);

    upload = knnd_upload_new(client, "axis", KNND_F64, 2);
    knnd_upload_set_metric(upload, KNND_SPHERE);
    assert_int_equal(knnd_append(upload, origin, NULL, 1), KNND_OK);
    commit_and_free(upload, NULL);
    knnd_query_set_unit(query, KNND_ARCMINUTES);
    assert_true(fabs(distance_to((double[]){359, 0}, 2) - 60) < 1e-9);
}

static void a_dot_index_is_flat_and_has_signed_distances(void **state)
{
    (void)state;
    const float rows[][3] = {{1, 2, 3}, {0, 0, 0}, {-4, 0, 0}, {2, 2, 2}};
    knnd_report *report;
    knnd_upload *upload = knnd_upload_new(client, "axis", KNND_F32, 3);
    knnd_upload_set_metric(upload, KNND_DOT);
    assert_int_equal(knnd_append(upload, rows, NULL, COUNT(rows)), KNND_OK);
    commit_and_free(upload, &report);
    const knnd_index *index = knnd_report_index(report, 0);
    assert_string_equal(knnd_metric_name(knnd_index_metric(index)), "dot");
    assert_true(knnd_index_flat(index));
    knnd_report_free(report);

    int64_t ids[4];
    double distances[4], keys[4];
    knnd_query_set_points(query, KNND_F32, rows[0], 1, 3);
    knnd_query_set_k(query, 4);
    knnd_query_set_max_distance(query, -12);
    knnd_query_set_output(query, ids, KNND_F64, distances, NULL);
    knnd_query_set_keys_output(query, keys);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_memory_equal(ids, ((int64_t[]){0, 3, -1, -1}), sizeof ids);
    assert_memory_equal(distances, ((double[]){-14, -12, INFINITY, INFINITY}), sizeof distances);
    assert_memory_equal(keys, distances, sizeof keys);
}

static void labels_go_with_a_labelled_upload(void **state)
{
    (void)state;
    for (int labelled = 0; labelled <= 1; labelled++) {
        knnd_upload *upload = knnd_upload_new(client, "axis", KNND_F32, 1);
        knnd_upload_set_labelled(upload, labelled);
        assert_int_equal(knnd_append(upload, points, labelled ? NULL : labels, 1), KNND_INVALID);
        assert_int_not_equal(knnd_commit(upload, NULL), KNND_OK);
        knnd_upload_free(upload);
    }
    knnd_report *report;
    require(knnd_info(client, "axis", &report) == KNND_OK);
    assert_true(knnd_index_labelled(knnd_report_index(report, 0)));
    assert_null(knnd_index_box(knnd_report_index(report, 0)));
    assert_false(knnd_index_flat(knnd_report_index(report, 0)));
    knnd_report_free(report);
}

static void a_histogram_is_copied_and_fills_what_it_was_given(void **state)
{
    (void)state;
    double edges[63];
    uint64_t tallies[62], below, above;
    knnd_even_edges(0, 14, 62, edges);
    assert_true(edges[0] == 0 && edges[31] == 7 && edges[62] == 14);

    knnd_histogram *histogram = knnd_histogram_new("axis");
    require(histogram != NULL);
    knnd_histogram_add_where(histogram, 0, 7, 100);
    knnd_histogram_add_column(histogram, 0, edges, 62, tallies, &below, &above);
    knnd_call *call = knnd_start_fill_histogram(client, histogram);
    knnd_histogram_free(histogram);
    assert_int_equal(knnd_call_wait(call), KNND_OK);
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT(tallies); i++)
        total += tallies[i];
    assert_true(below == 0 && tallies[31] == 1 && total == 7 && above == 86);

    knnd_report *report;
    require(knnd_info(client, "axis", &report) == KNND_OK);
    const knnd_index *index = knnd_report_index(report, 0);
    assert_int_equal(knnd_call_generation(call), knnd_index_generation(index));
    assert_true(*knnd_index_lowest(index) == 0 && *knnd_index_highest(index) == POINTS - 1);
    knnd_report_free(report);
    knnd_call_free(call);
}

static void a_histogram_fails_as_a_whole(void **state)
{
    (void)state;
    const double edges[] = {0, 1};
    knnd_histogram *histogram = knnd_histogram_new("axis");
    require(histogram != NULL);
    assert_int_equal(knnd_fill_histogram(client, histogram), KNND_INVALID);
    knnd_histogram_add_column(histogram, 0, edges, 1, NULL, NULL, NULL);
    assert_int_equal(knnd_fill_histogram(client, histogram), KNND_OK);
    knnd_histogram_set_generation(histogram, 1);
    assert_int_equal(knnd_fill_histogram(client, histogram), KNND_STALE);
    knnd_histogram_add_column(histogram, 3, NULL, 1, NULL, NULL, NULL);
    assert_int_equal(knnd_fill_histogram(client, histogram), KNND_INVALID);
    assert_string_equal(knnd_error(client), "column 3 has no bins");
    knnd_histogram_free(histogram);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(lists_come_in_order_with_any_detail),
        TEST(a_long_list_is_continued),
        TEST(a_receiver_can_stop_its_call),
        TEST(counts_and_kth_distances_span_requests),
        TEST(invalid_rows_are_skipped_in_every_request),
        TEST(a_large_array_has_every_id_in_its_place),
        TEST(pairs_are_summed_afresh_for_each_call),
        TEST(a_query_forgets_what_was_replaced),
        TEST(an_output_must_fit_its_question),
        TEST(an_index_has_a_metric_and_a_box),
        TEST(a_dot_index_is_flat_and_has_signed_distances),
        TEST(labels_go_with_a_labelled_upload),
        TEST(a_histogram_is_copied_and_fills_what_it_was_given),
        TEST(a_histogram_fails_as_a_whole),
    };
    if (getenv("KNND_SERVER") == NULL)
        return EXIT_FAILURE; /* or it would load into whatever runs on the default port */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
