/* libknnd losing its connection to the daemon at $KNND_SERVER, and its options. */
#include "tests/system/axis.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

/* A write to it now raises SIGPIPE, unless the library prevents that. */
static void cut(void)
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
    cut();
    knnd_call *call = knnd_start_search(client, query);
    for (bool is_whole = true; knnd_call_status(call) == KNND_PENDING;) {
        struct pollfd watch = {knnd_poll_fd(client), knnd_poll_events(client), 0};
        poll(&watch, 1, knnd_poll_timeout(client));
        if (knnd_process(client) == KNND_OK && ids[0] == 0 && is_whole) {
            cut();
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
    cut();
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
    cut();
    assert_int_equal(knnd_load(client, "brief", KNND_F32, points, 3, 1), KNND_OK);
    cut();
    assert_int_equal(knnd_drop(client, "brief"), KNND_OK);
}

static void an_unread_reply_does_not_hide_that(void **state)
{
    (void)state;
    knnd_upload *upload = knnd_upload_new(client, "brief", KNND_F32, 1);
    assert_int_equal(knnd_append(upload, points, NULL, 5), KNND_OK);
    knnd_upload_free(upload); /* nobody waits for the reply to its Cancel */
    require(poll(&(struct pollfd){knnd_poll_fd(client), POLLIN, 0}, 1, -1) == 1);
    cut();
    assert_int_equal(knnd_drop(client, "axis"), KNND_OK);
}

static int option(int level, int name)
{
    int value = 0;
    require(getsockopt(knnd_poll_fd(client), level, name, &value, &(socklen_t){sizeof value}) == 0);
    return value;
}

static void a_silent_host_is_probed(void **state)
{
    (void)state;
    int probing = option(IPPROTO_TCP, TCP_KEEPCNT) * option(IPPROTO_TCP, TCP_KEEPINTVL);
    assert_true(option(SOL_SOCKET, SO_KEEPALIVE));
    assert_int_equal(option(IPPROTO_TCP, TCP_KEEPIDLE) + probing, 120);
}

static void a_drop_in_doubt_is_not_to_be_retried(void **state)
{
    (void)state;
    knnd_call *before = knnd_start_search(client, query);
    cut();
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
    cut();
    assert_int_equal(points_in("axis"), POINTS);
    assert_int_equal(knnd_commit(upload, NULL), KNND_CONNECTION);
    assert_contains(knnd_error(client), "that ends the upload");
    knnd_upload_free(upload);
}

static void an_upload_may_be_freed_before_it_has_begun(void **state)
{
    (void)state;
    cut();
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_search_goes_on_in_our_own_loop),
        TEST(without_retries_only_the_next_call_reconnects),
        TEST(changes_notice_that_an_idle_connection_is_gone),
        TEST(an_unread_reply_does_not_hide_that),
        TEST(a_silent_host_is_probed),
        TEST(a_drop_in_doubt_is_not_to_be_retried),
        TEST(an_upload_ends_with_its_connection),
        TEST(an_upload_may_be_freed_before_it_has_begun),
        TEST(options_that_failed_never_connect),
        TEST(a_client_holds_its_options),
        TEST(an_address_takes_the_options_of_the_environment_too),
    };
    if (getenv("KNND_SERVER") == NULL)
        return EXIT_FAILURE; /* or it would load into whatever runs on the default port */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
