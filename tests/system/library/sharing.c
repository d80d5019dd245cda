/* libknnd's shared memory, against a daemon at $KNND_SERVER that has no other clients. */
#include "tests/system/library/fixture.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"

static uint64_t counter(const char *name)
{
    knnd_report *report;
    require(knnd_stats(client, &report) == KNND_OK);
    uint64_t value;
    for (size_t nth = 0; strcmp(knnd_report_counter(report, nth, &value), name) != 0;)
        nth++;
    knnd_report_free(report);
    return value;
}

/* A search that is large enough to ask for a region, and fails before it costs anything. */
static void want_region(knnd_client *asker)
{
    knnd_query *large = knnd_query_new("absent");
    knnd_query_set_k(large, 100);
    knnd_query_set_own_rows(large, 0, MANY);
    knnd_query_set_output(large, ids, KNND_F32, NULL, NULL);
    require(knnd_search(asker, large) == KNND_NOT_FOUND);
    knnd_query_free(large);
}

static knnd_client *connect_without_sharing(void)
{
    knnd_client *other = knnd_client_new();
    knnd_options *options = knnd_options_new();
    require(knnd_options_set_shared_memory(options, false) == KNND_OK);
    require(knnd_connect_with(other, NULL, options) == KNND_OK);
    knnd_options_free(options);
    want_region(other);
    return other;
}

static bool ids_are_right(void)
{
    bool ok = true;
    for (int i = 0; i < MANY; i++)
        ok &= ids[i] == i % POINTS;
    memset(ids, 0x55, sizeof ids);
    return ok;
}

/* Runs the fixture's query, and returns whether it went through a region. */
static bool shares(knnd_client *searcher)
{
    uint64_t before = counter("shared_bytes");
    require(knnd_search(searcher, query) == KNND_OK && ids_are_right());
    return counter("shared_bytes") > before;
}

static void only_a_large_job_gets_a_region_and_only_if_allowed(void **state)
{
    (void)state;
    knnd_client *other = connect_without_sharing();
    assert_false(shares(other));
    assert_false(shares(client));
    want_region(client);
    assert_true(shares(client));
    knnd_client_free(other);
}

/* ---- The same answers ---- */

#define MAX_ROWS 20000
#define MAX_RESULTS (MAX_ROWS * 8)

struct answers {
    int64_t ids[MAX_RESULTS];
    double distances[MAX_RESULTS], keys[MAX_RESULTS];
    uint32_t counts[MAX_ROWS];
    uint64_t bins[2], hash;
};

static bool hash_lists(const knnd_lists *lists, void *context)
{
    uint64_t *hash = context;
    for (size_t i = 0; i < lists->total; i++)
        *hash = *hash * 31 + (uint64_t)lists->ids[i] + (uint64_t)((double *)lists->distances)[i];
    return true;
}

enum kind {
    NEAREST,
    IDS,
    KEYS,
    KTH,
    COUNTS,
    RADII,
    K_LISTS,
    LISTS,
    PAIRS,
    KINDS
};

static void ask(knnd_client *asker, enum kind kind, uint64_t random, struct answers *answers)
{
    static const double edges[] = {0, 2, 50};
    static double radii[MAX_ROWS];
    size_t rows = MAX_ROWS / 2 + random_below(&random, MAX_ROWS / 2);
    knnd_query *asked = knnd_query_new("labelled");
    knnd_query_set_k(asked, 1 + (uint32_t)random_below(&random, 8));
    knnd_query_set_row_numbers(asked, random_below(&random, 2));
    if (kind != PAIRS && random_below(&random, 3) == 0)
        knnd_query_set_own_rows(asked, 3, rows);
    else
        knnd_query_set_points(asked, KNND_F32, points + 7, rows, 1);
    for (size_t row = 0; row < rows; row++)
        radii[row] = (double)random_below(&random, 9);

    memset(answers, 0, sizeof *answers);
    bool has_distances = kind == NEAREST || kind == KEYS;
    knnd_query_set_output(asked, has_distances || kind == IDS ? answers->ids : NULL, KNND_F64,
                          has_distances ? answers->distances : NULL, answers->counts);
    knnd_query_set_keys_output(asked, kind == KEYS ? answers->keys : NULL);
    if (kind == KTH)
        knnd_query_set_kth_output(asked, KNND_F64, answers->distances);
    if (kind == COUNTS || kind == LISTS)
        knnd_query_set_radius(asked, 6);
    if (kind == RADII)
        knnd_query_set_radii(asked, radii);
    if (kind == K_LISTS || kind == LISTS)
        knnd_query_set_list_output(asked, KNND_WITH_DISTANCES, KNND_F64, hash_lists,
                                   &answers->hash);
    if (kind == PAIRS) {
        knnd_query_set_edges(asked, edges, 2);
        knnd_query_set_pairs_output(asked, answers->bins, NULL, NULL);
    }
    require(knnd_search(asker, asked) == KNND_OK);
    knnd_query_free(asked);
}

/* Loads the points 0, 1, 2... by appends of many sizes, all under way together. */
static uint64_t load_labelled(knnd_client *loader, size_t rows)
{
    static float values[MANY];
    static int64_t labels[MANY];
    for (size_t i = 0; i < rows; i++)
        values[i] = (float)(labels[i] = (int64_t)i) - 9;
    knnd_upload *upload = knnd_upload_new(loader, "labelled", KNND_F32, 1);
    knnd_upload_set_labelled(upload, true);
    const size_t ends[] = {0, rows / 2, rows / 2 + 1, rows - 5, rows};
    knnd_call *appends[4];
    for (size_t i = 0; i < 4; i++)
        appends[i] =
            knnd_start_append(upload, values + ends[i], labels + ends[i], ends[i + 1] - ends[i]);
    knnd_report *report;
    require(knnd_commit(upload, &report) == KNND_OK);
    uint64_t generation = knnd_index_generation(knnd_report_index(report, 0));
    for (size_t i = 0; i < 4; i++)
        knnd_call_free(appends[i]);
    knnd_report_free(report);
    knnd_upload_free(upload);
    return generation;
}

static void an_upload_makes_the_same_index(void **state)
{
    (void)state;
    uint64_t by_socket = load_labelled(client, MANY), before = counter("shared_bytes");
    want_region(client);
    assert_int_equal(load_labelled(client, MANY), by_socket);
    assert_true(counter("shared_bytes") - before > MANY * sizeof(int64_t));
}

static void every_kind_of_search_gives_the_same_answers(void **state)
{
    (void)state;
    static struct answers shared, expected;
    knnd_client *other = connect_without_sharing();
    want_region(client);
    load_labelled(client, MAX_ROWS + 3);
    for (unsigned seed = 0; seed < 3 * KINDS; seed++) {
        uint64_t before = counter("shared_bytes");
        ask(client, (enum kind)(seed % KINDS), seed, &shared);
        ask(other, (enum kind)(seed % KINDS), seed, &expected);
        assert_memory_equal(&shared, &expected, sizeof shared);
        assert_true(counter("shared_bytes") > before);
    }
    knnd_client_free(other);
}

/* ---- Ends ---- */

static void cancelled_searches_neither_spoil_nor_use_up_the_region(void **state)
{
    (void)state;
    want_region(client);
    for (size_t nth = 1; nth <= 40; nth++) {
        knnd_query_set_points(query, KNND_F32, points + nth, MANY - nth, 1);
        knnd_call_free(knnd_start_search(client, query));
    }
    knnd_query_set_points(query, KNND_F32, points, MANY, 1);
    shares(client); /* it may find the region full */
    assert_true(shares(client));
}

static void a_search_outlasts_its_region(void **state)
{
    (void)state;
    want_region(client);
    knnd_call *call = knnd_start_search(client, query);
    require(shutdown(knnd_poll_fd(client), SHUT_RDWR) == 0);
    assert_int_equal(knnd_call_wait(call), KNND_OK);
    knnd_call_free(call);
    assert_true(ids_are_right());
    while (counter("region_bytes") > 0)
        usleep(1000);
    want_region(client);
    assert_true(shares(client));
}

static bool has_region_mapped(void)
{
    char line[1024];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (fgets(line, sizeof line, maps) != NULL)
        found |= strstr(line, "knnd-region") != NULL;
    fclose(maps);
    return found;
}

static void a_child_has_no_region_and_goes_on_by_the_socket(void **state)
{
    (void)state;
    want_region(client);
    assert_true(shares(client) && has_region_mapped());
    pid_t child = fork();
    if (child == 0)
        _exit(has_region_mapped() || shares(client));
    int status;
    require(waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
    knnd_client_free(client);
    client = NULL;
    assert_false(has_region_mapped());
}

static void a_child_finishes_its_parents_search(void **state)
{
    (void)state;
    want_region(client);
    knnd_call *call = knnd_start_search(client, query);
    pid_t child = fork();
    if (child == 0)
        _exit(knnd_call_wait(call) != KNND_OK || !ids_are_right());
    int status;
    require(waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
    knnd_call_free(call);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_a_large_job_gets_a_region_and_only_if_allowed),
        TEST(an_upload_makes_the_same_index),
        TEST(every_kind_of_search_gives_the_same_answers),
        TEST(cancelled_searches_neither_spoil_nor_use_up_the_region),
        TEST(a_search_outlasts_its_region),
        TEST(a_child_has_no_region_and_goes_on_by_the_socket),
        TEST(a_child_finishes_its_parents_search),
    };
    if (getenv("KNND_SERVER") == NULL)
        return EXIT_FAILURE; /* or it would load into whatever runs on the default port */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
