/* A fixture for tests of libknnd: a client of the daemon at $KNND_SERVER, and a long query. */
#ifndef TESTS_SYSTEM_LIBRARY_FIXTURE_H
#define TESTS_SYSTEM_LIBRARY_FIXTURE_H

#include "tests/testing.h"

#include <openssl/err.h>

#include "client/include/knnd.h"

/* The index "axis" is the points 0, 1, 2... of a line. */
#define POINTS 1000
#define MANY 300000

static knnd_client *client;
static knnd_query *query;
static float points[MANY];
static int64_t ids[MANY];

static inline int set_up(void **state)
{
    (void)state;
    for (int i = 0; i < MANY; i++)
        points[i] = (float)(i % POINTS);
    memset(ids, 0x55, sizeof ids);
    client = knnd_client_new();
    query = knnd_query_new("axis");
    require(client != NULL && query != NULL && knnd_connect(client, NULL) == KNND_OK);
    knnd_query_set_k(query, 1);
    knnd_query_set_points(query, KNND_F32, points, MANY, 1);
    knnd_query_set_output(query, ids, KNND_F32, NULL, NULL);
    return knnd_load(client, "axis", KNND_F32, points, POINTS, 1);
}

static inline int tear_down(void **state)
{
    (void)state;
    knnd_query_free(query);
    knnd_client_free(client);
    return ERR_peek_error() != 0; /* the caller may use OpenSSL too */
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

#endif
