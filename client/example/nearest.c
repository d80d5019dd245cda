/* Loads the corners of a square and asks which two are nearest to a point.
 *
 *     cc nearest.c $(pkg-config --cflags --libs knnd) -o nearest && ./nearest */
#include <inttypes.h>
#include <knnd.h>
#include <stdio.h>

int main(void)
{
    const float corners[4][2] = {{0, 0}, {4, 0}, {0, 4}, {4, 4}};
    const float point[2] = {4, 3};
    int64_t ids[2];
    float distances[2];

    knnd_client *client = knnd_client_new();
    knnd_query *query = knnd_query_new("square");
    bool ok = client != NULL && query != NULL;
    if (ok) {
        knnd_query_set_k(query, 2);
        knnd_query_set_points(query, KNND_F32, point, 1, 2);
        knnd_query_set_output(query, ids, KNND_F32, distances, NULL);
        ok = knnd_connect(client, NULL) == KNND_OK &&
             knnd_load(client, "square", KNND_F32, corners, 4, 2) == KNND_OK &&
             knnd_search(client, query) == KNND_OK;
        if (!ok)
            fprintf(stderr, "%s\n", knnd_error(client));
    }
    for (int rank = 0; ok && rank < 2; rank++)
        printf("corner %" PRId64 " at %g\n", ids[rank], distances[rank]);

    knnd_query_free(query);
    knnd_client_free(client);
    return ok ? 0 : 1;
}
