/* libknnd's calls, callbacks and uploads, against the daemon at $KNND_SERVER. */
#include "tests/system/library/fixture.h"

#include <math.h>
#include <poll.h>

static void assert_all_answered(void)
{
    for (int i = 0; i < MANY; i++)
        require(ids[i] == i % POINTS);
}

static uint64_t counter(const char *wanted)
{
    knnd_report *report;
    require(knnd_stats(client, &report) == KNND_OK);
    uint64_t value = 0;
    const char *name;
    for (size_t i = 0;
         (name = knnd_report_counter(report, i, &value)) != NULL && strcmp(name, wanted) != 0;)
        i++;
    require(name != NULL);
    knnd_report_free(report);
    return value;
}

static void poll_once(void)
{
    struct pollfd watch = {knnd_poll_fd(client), knnd_poll_events(client), 0};
    poll(&watch, 1, knnd_poll_timeout(client));
    knnd_process(client);
}

static void a_large_search_is_cut_into_requests(void **state)
{
    (void)state;
    uint64_t before = counter("requests");
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_all_answered();
    assert_true(counter("requests") > before + 9);

    points[MANY - 1] = NAN;
    assert_int_equal(knnd_search(client, query), KNND_INVALID);
    assert_contains(knnd_error(client), "row 299999,");
}

static void short_rows_are_padded_and_widened(void **state)
{
    (void)state;
    const double wide[] = {5, -2, 2000};
    const int64_t expected_ids[] = {5, 4, 6, 0, -1, -1, -1, -1, -1};
    const double expected[] = {0, 1, 1, 2, INFINITY, INFINITY, INFINITY, INFINITY, INFINITY};
    double distances[9], keys[9];
    uint32_t counts[3];
    knnd_query *three = knnd_query_new("axis");
    knnd_query_set_k(three, 3);
    knnd_query_set_points(three, KNND_F64, wide, 3, 1);
    knnd_query_set_max_distance(three, 2);
    knnd_query_set_output(three, ids, KNND_F64, distances, counts);
    knnd_query_set_keys_output(three, keys);
    assert_int_equal(knnd_search(client, three), KNND_OK);
    assert_memory_equal(ids, expected_ids, sizeof expected_ids);
    assert_memory_equal(distances, expected, sizeof expected);
    assert_memory_equal(counts, ((uint32_t[]){3, 1, 0}), sizeof counts);
    assert_true(keys[3] == 4);

    assert_int_equal(knnd_load(client, "axis", KNND_F64, wide, 3, 1), KNND_OK);
    knnd_query_set_output(three, NULL, KNND_F32, distances, NULL);
    knnd_query_set_keys_output(three, keys);
    assert_int_equal(knnd_search(client, three), KNND_INVALID);
    assert_contains(knnd_error(client), "its keys need KNND_F64");
    knnd_query_free(three);
}

static bool keep_distances(const knnd_lists *piece, void *distances)
{
    memcpy(distances, piece->distances, piece->total * sizeof(float));
    return true;
}

static void a_widened_index_gives_f32_distances_to_every_output(void **state)
{
    (void)state;
    const float tiny[] = {0.7F, 2e-24F, 1e-24F}, origin = 0;
    const float expected[] = {1e-24F, 2e-24F, 0.7F, INFINITY};
    float nearest[4], listed[3], third;
    assert_int_equal(knnd_load(client, "axis", KNND_F32, tiny, 3, 1), KNND_OK);
    knnd_query *one = knnd_query_new("axis");
    knnd_query_set_points(one, KNND_F32, &origin, 1, 1);
    knnd_query_set_k(one, 4);
    knnd_query_set_output(one, NULL, KNND_F32, nearest, NULL);
    assert_int_equal(knnd_search(client, one), KNND_OK);
    assert_memory_equal(nearest, expected, sizeof nearest);

    knnd_query_set_k(one, 3);
    knnd_query_set_kth_output(one, KNND_F32, &third);
    assert_int_equal(knnd_search(client, one), KNND_OK);
    assert_true(third == 0.7F);

    knnd_query_set_list_output(one, KNND_WITH_DISTANCES, KNND_F32, keep_distances, listed);
    assert_int_equal(knnd_search(client, one), KNND_OK);
    assert_memory_equal(listed, expected, sizeof listed);
    knnd_query_set_list_output(one, KNND_WITH_KEYS, KNND_F32, keep_distances, listed);
    assert_int_equal(knnd_search(client, one), KNND_INVALID);
    knnd_query_free(one);
}

static void count_and_free(knnd_call *call, void *successes)
{
    *(int *)successes += knnd_call_status(call) == KNND_OK ? 1 : MANY;
    knnd_call_free(call);
}

static void calls_pipeline_in_our_own_loop(void **state)
{
    (void)state;
    int successes = 0;
    for (size_t first = 0; first < MANY; first += 100) {
        knnd_query_set_points(query, KNND_F32, points + first, 100, 1);
        knnd_query_set_output(query, ids + first, KNND_F32, NULL, NULL);
        knnd_call_notify(knnd_start_search(client, query), count_and_free, &successes);
    }
    assert_int_equal(successes, 0);
    while (successes < MANY / 100)
        poll_once();
    assert_int_equal(successes, MANY / 100);
    assert_all_answered();
}

static void free_other(knnd_call *call, void *other)
{
    knnd_call_free(other);
    knnd_call_free(call);
}

static void a_callback_may_free_the_awaited_call(void **state)
{
    (void)state;
    knnd_call *quick = knnd_start_list(client), *slow = knnd_start_search(client, query);
    knnd_call_notify(quick, free_other, slow);
    assert_int_equal(knnd_call_wait(slow), KNND_CANCELLED);

    int successes = 0;
    knnd_call *own = knnd_start_search(client, query);
    knnd_call_notify(own, count_and_free, &successes);
    assert_int_equal(knnd_call_wait(own), KNND_OK);
    assert_int_equal(successes, 1);
}

static void an_ended_call_never_touches_its_arrays(void **state)
{
    (void)state;
    knnd_call_free(knnd_start_search(client, query));
    knnd_set_timeout(client, 1e-9);
    knnd_call *late = knnd_start_search(client, query);
    assert_int_equal(knnd_call_wait(late), KNND_DEADLINE);
    assert_true(knnd_call_may_retry(late));
    knnd_call_free(late);

    memset(ids, 0, sizeof ids);
    knnd_set_timeout(client, 0);
    assert_int_equal(counter("open_requests"), 0);
    for (int i = 0; i < MANY; i++)
        require(ids[i] == 0);
}

static void freeing_a_client_ends_its_calls(void **state)
{
    (void)state;
    knnd_call *call = knnd_start_search(client, query);
    knnd_client_free(client);
    client = NULL;
    assert_int_equal(knnd_call_wait(call), KNND_CANCELLED);
    knnd_call_free(call);
}

static void an_option_that_comes_too_late_fails_the_upload(void **state)
{
    (void)state;
    knnd_upload *upload = knnd_upload_new(client, "late", KNND_F32, 1);
    assert_int_equal(knnd_append(upload, points, NULL, 3), KNND_OK);
    knnd_upload_set_metric(upload, KNND_MANHATTAN);
    assert_int_equal(knnd_commit(upload, NULL), KNND_INVALID);
    assert_non_null(strstr(knnd_error(client), "before its first append"));
    knnd_upload_free(upload);
    assert_int_equal(knnd_info(client, "late", NULL), KNND_NOT_FOUND);
}

static void an_upload_pipelines_and_a_search_can_pin_it(void **state)
{
    (void)state;
    knnd_upload *upload = knnd_upload_new(client, "axis", KNND_F32, 1);
    assert_int_equal(knnd_upload_set_columns(upload, (const char *[]){"x"}), KNND_OK);
    int successes = 0;
    for (size_t first = 0; first < MANY; first += MANY / 3)
        knnd_call_notify(knnd_start_append(upload, points + first, NULL, MANY / 3), count_and_free,
                         &successes);
    knnd_report *report;
    require(knnd_commit(upload, &report) == KNND_OK);
    knnd_upload_free(upload);
    assert_int_equal(successes, 3);
    const knnd_index *index = knnd_report_index(report, 0);
    assert_int_equal(knnd_index_points(index), MANY);
    assert_string_equal(knnd_index_column(index, 0), "x");

    knnd_query_set_generation(query, knnd_index_generation(index));
    knnd_report_free(report);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_all_answered();
    assert_int_equal(knnd_load(client, "axis", KNND_F32, points, 1, 1), KNND_OK);
    assert_int_equal(knnd_search(client, query), KNND_STALE);
}

static void a_failed_append_fails_its_commit(void **state)
{
    (void)state;
    const float *failures[] = {&(float){NAN}, NULL};
    for (size_t i = 0; i < COUNT(failures); i++) {
        knnd_upload *upload = knnd_upload_new(client, "axis", KNND_F32, 1);
        assert_int_equal(knnd_append(upload, points, NULL, 5), KNND_OK);
        knnd_call *append = knnd_start_append(upload, failures[i], NULL, 1);
        assert_int_not_equal(knnd_commit(upload, NULL), KNND_OK);
        assert_int_equal(knnd_call_status(append), KNND_INVALID);
        knnd_call_free(append);
        knnd_upload_free(upload);
    }
    assert_int_equal(knnd_search(client, query), KNND_OK);
    assert_all_answered();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_large_search_is_cut_into_requests),
        TEST(short_rows_are_padded_and_widened),
        TEST(a_widened_index_gives_f32_distances_to_every_output),
        TEST(calls_pipeline_in_our_own_loop),
        TEST(a_callback_may_free_the_awaited_call),
        TEST(an_ended_call_never_touches_its_arrays),
        TEST(freeing_a_client_ends_its_calls),
        TEST(an_option_that_comes_too_late_fails_the_upload),
        TEST(an_upload_pipelines_and_a_search_can_pin_it),
        TEST(a_failed_append_fails_its_commit),
    };
    if (getenv("KNND_SERVER") == NULL)
        return EXIT_FAILURE; /* or it would load into whatever runs on the default port */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
