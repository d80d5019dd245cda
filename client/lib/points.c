#include "client/lib/points.h"

#include <math.h>

static void put_question(Knnd__Query *body, const knnd_query *query, size_t first, size_t rows)
{
    body->question_case = query->question;
    if (query_has_k(query))
        body->k = query->k;
    else if (query->question == KNND__QUERY__QUESTION_RADIUS)
        body->radius = query->radius;
    else if (query->question == KNND__QUERY__QUESTION_RADII)
        body->radii = bytes_of(query->radii, sizeof(double), first, rows);
    else
        body->edges = bytes_of(query->edges, sizeof(double), 0, query->edge_count);

    if (query->max_distance != INFINITY) {
        body->reach_case = KNND__QUERY__REACH_MAX_DISTANCE;
        body->max_distance = query->max_distance;
    }
    body->unit = (Knnd__Unit)query->unit;
    body->skip_invalid = query->skip_invalid;
    if (query->output.form != FORM_PAIRS) {
        body->detail = output_detail(&query->output);
        body->with_keys = output_has_keys(&query->output);
        body->row_numbers = query->row_numbers;
    }
}

static void put_rows(Knnd__Query *body, const knnd_query *query, size_t first, size_t rows)
{
    body->first_row = query_row_number(query, first);
    if (query->source == SOURCE_OWN_ROWS) {
        body->source_case = KNND__QUERY__SOURCE_OWN_ROWS;
        body->own_rows = (uint32_t)rows;
    } else {
        body->source_case = KNND__QUERY__SOURCE_COORDINATES;
        body->coordinates = bytes_of(query->points, query_point_size(query), first, rows);
        body->dtype = (Knnd__Dtype)query->dtype;
        body->dimensions = query->dimensions;
    }
}

struct request *points_ask(knnd_call *call, const knnd_query *query, size_t first, size_t rows)
{
    Knnd__Query body = KNND__QUERY__INIT;
    body.name = (char *)query->index;
    body.generation = call->generation;
    put_question(&body, query, first, rows);
    put_rows(&body, query, first, rows);
    return call_request(call, KNND__REQUEST__BODY_QUERY, &body);
}
