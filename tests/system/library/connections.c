/* libknnd's reconnection, options and temporary indexes, against the daemon at $KNND_SERVER. */
#include "tests/system/library/fixture.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A write to the socket now raises SIGPIPE, unless the library prevents that. */
static void cut_connection(void)
{
    require(shutdown(knnd_poll_fd(client), SHUT_RDWR) == 0);
}

static uint64_t points_in(const char *name)
{
    knnd_report *report;
    require(knnd_info(client, name, &report) == KNND_OK);
    uint64_t count = knnd_index_points(knnd_report_index(report, 0));
    knnd_report_free(report);
    return count;
}

static void a_search_goes_on_in_our_own_loop(void **state)
{
    (void)state;
    uint64_t serial = knnd_poll_serial(client);
    cut_connection();
    knnd_call *call = knnd_start_search(client, query);
    for (bool is_whole = true; knnd_call_status(call) == KNND_PENDING;) {
        struct pollfd watch = {knnd_poll_fd(client), knnd_poll_events(client), 0};
        poll(&watch, 1, knnd_poll_timeout(client));
        if (knnd_process(client) == KNND_OK && ids[0] == 0 && is_whole) {
            cut_connection();
            is_whole = false;
        }
    }
    assert_int_equal(knnd_call_status(call), KNND_OK);
    knnd_call_free(call);
    assert_true(knnd_poll_serial(client) > serial);
    for (int i = 0; i < MANY; i++)
        require(ids[i] == i % POINTS);
}

static void without_retries_only_the_next_call_reconnects(void **state)
{
    (void)state;
    knnd_set_retry_time(client, 0);
    cut_connection();
    knnd_call *call = knnd_start_search(client, query);
    assert_int_equal(knnd_call_wait(call), KNND_CONNECTION);
    assert_true(knnd_call_may_retry(call));
    knnd_call_free(call);
    assert_int_equal(knnd_process(client), KNND_CONNECTION);
    assert_int_equal(knnd_poll_fd(client), -1);
    assert_int_equal(knnd_poll_timeout(client), -1);
    assert_int_equal(points_in("axis"), POINTS);
}

static void changes_notice_that_an_idle_connection_is_gone(void **state)
{
    (void)state;
    knnd_set_retry_time(client, 0);
    cut_connection();
    assert_int_equal(knnd_load(client, "brief", KNND_F32, points, 3, 1), KNND_OK);
    cut_connection();
    assert_int_equal(knnd_drop(client, "brief"), KNND_OK);
}

static void an_unread_reply_does_not_hide_a_lost_connection(void **state)
{
    (void)state;
    knnd_upload *upload = knnd_upload_new(client, "brief", KNND_F32, 1);
    assert_int_equal(knnd_append(upload, points, NULL, 5), KNND_OK);
    knnd_upload_free(upload); /* nobody waits for the reply to its Cancel */
    require(poll(&(struct pollfd){knnd_poll_fd(client), POLLIN, 0}, 1, -1) == 1);
    cut_connection();
    assert_int_equal(knnd_drop(client, "axis"), KNND_OK);
}

static int socket_option(int level, int name)
{
    int value = 0;
    require(getsockopt(knnd_poll_fd(client), level, name, &value, &(socklen_t){sizeof value}) == 0);
    return value;
}

static void a_silent_host_is_probed(void **state)
{
    (void)state;
    int probing =
        socket_option(IPPROTO_TCP, TCP_KEEPCNT) * socket_option(IPPROTO_TCP, TCP_KEEPINTVL);
    assert_true(socket_option(SOL_SOCKET, SO_KEEPALIVE));
    assert_int_equal(socket_option(IPPROTO_TCP, TCP_KEEPIDLE) + probing, 120);
}

static void an_unconfirmed_drop_is_not_to_be_retried(void **state)
{
    (void)state;
    knnd_call *before = knnd_start_search(client, query);
    cut_connection();
    knnd_call *drop = knnd_start_drop(client, "axis");
    assert_int_equal(knnd_call_wait(before), KNND_OK);
    assert_int_equal(knnd_call_status(drop), KNND_CONNECTION);
    assert_contains(knnd_call_error(drop), "the drop may have taken effect");
    assert_false(knnd_call_may_retry(drop));
    knnd_call_free(drop);
    knnd_call_free(before);
}

static void an_upload_ends_with_its_connection(void **state)
{
    (void)state;
    knnd_upload *upload = knnd_upload_new(client, "axis", KNND_F32, 1);
    assert_int_equal(knnd_append(upload, points, NULL, 5), KNND_OK);
    cut_connection();
    assert_int_equal(points_in("axis"), POINTS);
    assert_int_equal(knnd_commit(upload, NULL), KNND_CONNECTION);
    assert_contains(knnd_error(client), "that ends the upload");
    knnd_upload_free(upload);
}

static void an_upload_may_be_freed_before_it_has_begun(void **state)
{
    (void)state;
    cut_connection();
    knnd_upload *upload = knnd_upload_new(client, "axis", KNND_F32, 1);
    knnd_call *calls[3];
    calls[0] = knnd_start_append(upload, points, NULL, 5);
    calls[1] = knnd_start_append(upload, points, NULL, 2);
    calls[2] = knnd_start_commit(upload);
    knnd_upload_free(upload);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(knnd_call_wait(calls[i]), KNND_OK);
        knnd_call_free(calls[i]);
    }
    assert_int_equal(points_in("axis"), 7);
}

static void assert_refused(knnd_options *options, const char *why)
{
    assert_int_equal(knnd_connect_with(client, NULL, options), KNND_INVALID);
    assert_contains(knnd_error(client), why);
    assert_int_equal(ERR_peek_error(), 0);
    assert_int_equal(knnd_list(client, NULL), KNND_CONNECTION);
    knnd_options_free(options);
}

static void options_that_failed_never_connect(void **state)
{
    (void)state;
    knnd_options *options = knnd_options_new();
    assert_int_equal(knnd_options_set_tls(options, "/dev/null"), KNND_INVALID);
    assert_int_equal(knnd_options_set_token(options, "fine"), KNND_INVALID);
    assert_refused(options, "authorities from /dev/null");

    options = knnd_options_new();
    assert_int_equal(knnd_options_set_token(options, "two words"), KNND_INVALID);
    assert_refused(options, "without spaces");

    options = knnd_options_new();
    assert_int_equal(knnd_options_set_tls_name(options, "localhost"), KNND_OK);
    assert_refused(options, "needs knnd_options_set_tls()");
}

static void a_client_holds_its_options(void **state)
{
    (void)state;
    knnd_options *options = knnd_options_new();
    if (getenv("KNND_TLS_CA") != NULL) {
        knnd_options_set_tls(options, getenv("KNND_TLS_CA"));
        knnd_options_set_token_file(options, getenv("KNND_TOKEN_FILE"));
    }
    knnd_client *other = knnd_client_new();
    assert_int_equal(knnd_connect_with(other, NULL, options), KNND_OK);
    assert_int_equal(knnd_options_set_token(options, "late"), KNND_INVALID);
    assert_refused(options, "cannot change");

    require(shutdown(knnd_poll_fd(other), SHUT_RDWR) == 0);
    assert_int_equal(knnd_list(other, NULL), KNND_OK);
    knnd_client_free(other);
}

static void an_address_takes_the_options_of_the_environment_too(void **state)
{
    (void)state;
    knnd_client *other = knnd_client_new();
    assert_int_equal(knnd_connect(other, getenv("KNND_SERVER")), KNND_OK);
    assert_true(knnd_server_admin(other));
    knnd_client_free(other);
}

/* ---- Temporary indexes ---- */

static knnd_status load_temporary(knnd_client *loader, const char *name, size_t rows)
{
    knnd_upload *upload = knnd_upload_new(loader, name, KNND_F32, 1);
    knnd_status status = knnd_upload_set_temporary(upload, true);
    if (status == KNND_OK)
        status = knnd_append(upload, points, NULL, rows);
    if (status == KNND_OK)
        status = knnd_commit(upload, NULL);
    knnd_upload_free(upload);
    return status;
}

static knnd_client *connect_another(void)
{
    knnd_client *other = knnd_client_new();
    require(other != NULL && knnd_connect(other, NULL) == KNND_OK);
    return other;
}

/* Waits for the server to have this many temporary indexes, or for the test's own time-out. */
static void await_temporaries(uint64_t count)
{
    for (uint64_t value = UINT64_MAX; value != count; poll(NULL, 0, 1)) {
        knnd_report *report;
        require(knnd_stats(client, &report) == KNND_OK);
        size_t nth = 0;
        while (strcmp(knnd_report_counter(report, nth, &value), "temporary_indexes") != 0)
            nth++;
        knnd_report_free(report);
    }
}

static void a_temporary_index_is_its_clients_alone(void **state)
{
    (void)state;
    knnd_client *other = connect_another();
    assert_int_equal(load_temporary(other, "axis", 3), KNND_OK);
    assert_int_equal(load_temporary(other, "axis", 0), KNND_INVALID);
    assert_int_equal(knnd_search(other, query), KNND_OK);
    assert_int_equal(ids[9], 2);
    assert_int_equal(points_in("axis"), POINTS);

    uint64_t count;
    knnd_histogram *histogram = knnd_histogram_new("axis");
    knnd_histogram_add_column(histogram, 0, (const double[]){0, POINTS}, 1, &count, NULL, NULL);
    assert_int_equal(knnd_fill_histogram(other, histogram), KNND_OK);
    knnd_histogram_free(histogram);
    assert_int_equal(count, 3);

    knnd_report *report;
    require(knnd_list(other, &report) == KNND_OK);
    assert_string_equal(knnd_index_name(knnd_report_index(report, 0)), "axis");
    assert_true(knnd_index_temporary(knnd_report_index(report, 0)));
    knnd_report_free(report);
    knnd_client_free(other);
    await_temporaries(0);
}

static void a_drop_or_a_public_load_ends_a_temporary_index(void **state)
{
    (void)state;
    assert_int_equal(load_temporary(client, "axis", 3), KNND_OK);
    assert_int_equal(knnd_drop(client, "axis"), KNND_OK);
    assert_int_equal(points_in("axis"), POINTS);
    assert_int_equal(load_temporary(client, "axis", 3), KNND_OK);
    assert_int_equal(knnd_load(client, "axis", KNND_F32, points, 5, 1), KNND_OK);
    assert_int_equal(points_in("axis"), 5);
    await_temporaries(0);
}

static void a_temporary_index_outlasts_a_time_out_and_a_lost_connection(void **state)
{
    (void)state;
    assert_int_equal(load_temporary(client, "axis", 3), KNND_OK);
    knnd_set_timeout(client, 1e-6);
    assert_int_equal(knnd_search(client, query), KNND_DEADLINE);
    knnd_set_timeout(client, 0);
    cut_connection();
    assert_int_equal(load_temporary(client, "second", 4), KNND_OK);
    assert_int_equal(points_in("axis"), 3);
    assert_int_equal(points_in("second"), 4);
}

static void a_child_that_frees_the_client_leaves_its_temporary_index(void **state)
{
    (void)state;
    assert_int_equal(load_temporary(client, "axis", 3), KNND_OK);
    pid_t child = fork();
    if (child == 0) {
        knnd_client_free(client);
        _exit(0);
    }
    require(waitpid(child, NULL, 0) == child);
    assert_int_equal(points_in("axis"), 3);
}

/* The child waits for the other end of the socket to close. */
static void load_and_fork(int channel)
{
    knnd_client *own = knnd_client_new();
    if (knnd_connect(own, NULL) != KNND_OK || load_temporary(own, "axis", 3) != KNND_OK)
        _exit(1);
    bool is_ready = fork() != 0 || write(channel, "", 1) == 1;
    _exit(!is_ready || read(channel, &(char){0}, 1) != 0);
}

static void a_temporary_index_goes_with_a_killed_process_whose_child_lives(void **state)
{
    (void)state;
    int channel[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0);
    pid_t parent = fork();
    close(channel[parent != 0]);
    if (parent == 0)
        load_and_fork(channel[1]);
    require(read(channel[0], &(char){0}, 1) == 1);
    await_temporaries(1);
    require(kill(parent, SIGKILL) == 0 && waitpid(parent, NULL, 0) == parent);
    await_temporaries(0);
    close(channel[0]);
}

/* The second connection has the lowest descriptor that was free. */
static void a_lost_temporary_index_never_gives_way_to_a_public_one(void **state)
{
    (void)state;
    int keep_alive_fd = dup(STDERR_FILENO);
    close(keep_alive_fd);
    assert_int_equal(load_temporary(client, "axis", 3), KNND_OK);
    require(shutdown(keep_alive_fd, SHUT_RDWR) == 0);
    await_temporaries(0);
    assert_int_equal(knnd_search(client, query), KNND_NOT_FOUND);
    assert_int_equal(load_temporary(client, "second", 4), KNND_OK);
    assert_int_equal(knnd_drop(client, "axis"), KNND_NOT_FOUND);
    assert_int_equal(points_in("axis"), POINTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_search_goes_on_in_our_own_loop),
        TEST(without_retries_only_the_next_call_reconnects),
        TEST(changes_notice_that_an_idle_connection_is_gone),
        TEST(an_unread_reply_does_not_hide_a_lost_connection),
        TEST(a_silent_host_is_probed),
        TEST(an_unconfirmed_drop_is_not_to_be_retried),
        TEST(an_upload_ends_with_its_connection),
        TEST(an_upload_may_be_freed_before_it_has_begun),
        TEST(options_that_failed_never_connect),
        TEST(a_client_holds_its_options),
        TEST(an_address_takes_the_options_of_the_environment_too),
        TEST(a_temporary_index_is_its_clients_alone),
        TEST(a_drop_or_a_public_load_ends_a_temporary_index),
        TEST(a_temporary_index_outlasts_a_time_out_and_a_lost_connection),
        TEST(a_child_that_frees_the_client_leaves_its_temporary_index),
        TEST(a_temporary_index_goes_with_a_killed_process_whose_child_lives),
        TEST(a_lost_temporary_index_never_gives_way_to_a_public_one),
    };
    if (getenv("KNND_SERVER") == NULL)
        return EXIT_FAILURE; /* or it would load into whatever runs on the default port */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
