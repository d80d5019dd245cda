/* libknnd's match indexes, against the daemon at $KNND_SERVER, which test_library.py provides. */
#include "tests/testing.h"

#include "client/include/knnd.h"

/* Enough for several requests, in either direction. */
#define ROWS 30000
#define K 3

static knnd_client *client;
static knnd_query *query;
static uint64_t offsets[ROWS + 1];
static int64_t ids[ROWS][K];
static uint32_t scores[ROWS][K], counts[ROWS];

static int set_up(void **state)
{
    (void)state;
    client = knnd_client_new();
    query = knnd_query_new("m");
    require(client != NULL && query != NULL && knnd_connect(client, NULL) == KNND_OK);
    knnd_query_set_k(query, K);
    knnd_query_set_match_output(query, *ids, *scores, counts);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    knnd_query_free(query);
    knnd_client_free(client);
    return 0;
}

static void commit_and_free(knnd_upload *upload)
{
    assert_int_equal(knnd_commit(upload, NULL), KNND_OK);
    knnd_upload_free(upload);
}

/* Row i has the values i and i + 1, in the column i % 2; or if i % 3 is 2, none. */
static void keywords_and_items_span_requests(void **state)
{
    (void)state;
    static int64_t values[2 * ROWS], labels[ROWS];
    static uint32_t columns[2 * ROWS];
    static knnd_item items[2 * ROWS];
    for (uint32_t i = 0, at = 0; i < ROWS; offsets[++i] = at) {
        labels[i] = INT64_MAX - i;
        for (uint32_t j = 0; j < 2 && i % 3 != 2; j++, at++) {
            values[at] = i + j;
            columns[at] = i % 2;
            items[at] = (knnd_item){i, i + 1, i % 2, 1 + 299 * j};
        }
    }
    knnd_upload *upload = knnd_upload_new(client, "m", KNND_I64, 2);
    knnd_upload_set_labelled(upload, true);
    assert_int_equal(knnd_append_keywords(upload, columns, values, offsets, labels, 7), KNND_OK);
    assert_int_equal(
        knnd_append_keywords(upload, columns, values, offsets + 7, labels + 7, ROWS - 7), KNND_OK);
    commit_and_free(upload);

    const size_t first = ROWS - 5000;
    knnd_query_set_items(query, items, offsets + first, ROWS - first);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    for (size_t i = first, row = 0; i < ROWS; i++, row++) {
        bool has = i % 3 != 2;
        require(counts[row] == has && ids[row][0] == (has ? labels[i] : -1));
        require(scores[row][0] == 301U * has && ids[row][K - 1] == -1 && scores[row][K - 1] == 0);
    }
}

static void text_has_edit_distances(void **state)
{
    (void)state;
    knnd_upload *upload = knnd_upload_new(client, "m", KNND_TEXT, 1);
    knnd_upload_set_gram(upload, 3);
    assert_int_equal(knnd_append_text(upload, NULL, NULL, NULL, 0), KNND_OK);
    assert_int_equal(
        knnd_append_text(upload, "kittensittingzoo", (uint64_t[]){0, 6, 13, 16}, NULL, 3), KNND_OK);
    commit_and_free(upload);

    uint32_t edits[K];
    bool exact[K];
    knnd_query_set_text(query, KNND_TEXT, "mitten", (uint64_t[]){0, 6}, 1);
    knnd_query_set_edits_output(query, edits, exact);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    require(counts[0] == 2 && ids[0][0] == 0 && ids[0][1] == 1 && scores[0][0] == 5);
    require(edits[0] == 1 && edits[1] == 3 && edits[2] == UINT32_MAX);
    require(exact[0] && !exact[1] && !exact[2]);
    knnd_query_set_candidates(query, K - 1);
    assert_int_equal(knnd_search(client, query), KNND_INVALID);

    knnd_report *report;
    require(knnd_info(client, "m", &report) == KNND_OK);
    const knnd_index *index = knnd_report_index(report, 0);
    assert_string_equal(knnd_dtype_name(knnd_index_dtype(index)), "text");
    require(knnd_index_metric(index) == KNND_MATCH && knnd_index_gram(index) == 3);
    assert_int_equal(knnd_index_keywords(index), 16 + 3 * 2);
    knnd_report_free(report);
}

static void an_index_may_ignore_case(void **state)
{
    (void)state;
    knnd_upload *upload = knnd_upload_new(client, "m", KNND_TOKENS, 1);
    knnd_upload_set_ignore_case(upload, true);
    assert_int_equal(knnd_upload_set_coordinate_unit(upload, "km"), KNND_OK);
    assert_int_equal(knnd_upload_set_coordinate_unit(upload, NULL), KNND_OK);
    assert_int_equal(knnd_append_text(upload, "dogCat", (uint64_t[]){0, 3, 6}, NULL, 2), KNND_OK);
    commit_and_free(upload);
    knnd_query_set_text(query, KNND_TOKENS, "cAT", (uint64_t[]){0, 3}, 1);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    require(counts[0] == 1 && ids[0][0] == 1);

    knnd_report *report;
    require(knnd_info(client, "m", &report) == KNND_OK);
    const knnd_index *index = knnd_report_index(report, 0);
    require(knnd_index_ignores_case(index) && knnd_index_coordinate_unit(index) == NULL);
    knnd_report_free(report);
}

static void assert_invalid(knnd_status status, const char *why)
{
    assert_int_equal(status, KNND_INVALID);
    assert_contains(knnd_error(client), why);
}

static void misuse_is_named(void **state)
{
    (void)state;
    const uint64_t one[] = {0, 1};
    const knnd_item item = {7, 7, 0, 1};
    assert_int_equal(knnd_load(client, "m", KNND_I64, &item.low, 1, 1), KNND_OK);
    assert_invalid(knnd_search(client, query), "go only with each other");
    knnd_query_set_items(query, &item, (uint64_t[]){1, 0}, 1);
    assert_invalid(knnd_search(client, query), "row 0 ends before it starts");
    knnd_query_set_items(query, NULL, one, 1);
    assert_invalid(knnd_search(client, query), "its array is NULL");
    knnd_query_set_items(query, &item, NULL, 1);
    assert_invalid(knnd_search(client, query), "the offsets are NULL");
    knnd_query_set_text(query, KNND_I64, "a", one, 1);
    assert_invalid(knnd_search(client, query), "KNND_TOKENS or KNND_TEXT");
    knnd_query_set_items(query, &item, one, 1);
    assert_int_equal(knnd_search(client, query), KNND_OK);
    knnd_query_set_max_distance(query, 1);
    assert_invalid(knnd_search(client, query), "a match takes k");
    knnd_query_set_skip_invalid(query, true);
    assert_invalid(knnd_search(client, query), "no invalid rows to skip");

    knnd_upload *upload = knnd_upload_new(client, "m", KNND_TOKENS, 1);
    assert_invalid(knnd_append(upload, "a", NULL, 1), "knnd_append_text()");
    knnd_upload_free(upload);
    upload = knnd_upload_new(client, "m", KNND_TOKENS, 1);
    assert_int_equal(knnd_upload_set_coordinate_unit(upload, "km"), KNND_OK);
    assert_invalid(knnd_commit(upload, NULL), "cannot have a coordinate unit");
    knnd_upload_free(upload);
    upload = knnd_upload_new(client, "m", KNND_I64, 1);
    assert_invalid(knnd_append_text(upload, "a", one, NULL, 1), "KNND_TOKENS or KNND_TEXT");
    assert_invalid(knnd_commit(upload, NULL), "has already failed");
    knnd_upload_free(upload);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(keywords_and_items_span_requests),
        TEST(text_has_edit_distances),
        TEST(an_index_may_ignore_case),
        TEST(misuse_is_named),
    };
    if (getenv("KNND_SERVER") == NULL)
        return EXIT_FAILURE; /* or it would load into whatever runs on the default port */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
