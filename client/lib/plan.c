#include "client/lib/plan.h"

#include <sys/param.h>

/* Requests in flight: enough to keep the socket, the server's loop and its device all busy. */
#define WINDOW 32
/* A streamed index answers this many requests in about the time of one. */
#define STREAMED_WINDOW 256
/* Requests through a region are larger, and each further one touches fresh pages. */
#define SHARED_WINDOW 8

/* ---- By the socket ---- */

/* The most in one request. The server must still see a full one as bulk. */
struct request_limits {
    size_t rows, bytes;
    size_t results; /* rows x k */
};

/* A request may pass its bytes to hold this many wide rows. Their index is often flat, and reads
 * all its points for a batch of any size. */
#define MIN_ROWS 128

/* Small enough for a reply to stay in a core's cache while it is read and stored. */
static const struct request_limits neighbour_limits = {1 << 13, 1 << 19, 1 << 17};
/* Counts and k-th distances make small replies, but the device still finds every neighbour. */
static const struct request_limits summary_limits = {1 << 15, 1 << 20, 1 << 20};
/* Large, because the next request waits for this one's last piece. */
static const struct request_limits list_limits = {1 << 16, 1 << 20, 1 << 22};

static const struct request_limits *limits_for(const struct output *output)
{
    if (output->kind == OUTPUT_LISTS)
        return &list_limits;
    Knnd__Detail detail = output_detail(output);
    bool has_ids = detail == KNND__DETAIL__DETAIL_FULL || detail == KNND__DETAIL__DETAIL_IDS;
    return has_ids || output->kind == OUTPUT_MATCHES ? &neighbour_limits : &summary_limits;
}

/* How many of the rows from `first` up to `end` one request may hold. */
static size_t rows_within(const struct planner *planner, const struct request_limits *most,
                          size_t first, size_t end)
{
    const knnd_query *query = planner->query;
    size_t radius = query->question == KNND__QUERY__QUESTION_RADII ? sizeof(double) : 0;
    size_t edges = query->output.kind == OUTPUT_PAIRS ? query->edge_count * sizeof(double) : 0;
    size_t row_size = query_point_size(query) + radius;
    size_t rows = array_rows_per_request(planner->call, row_size,
                                         MAX(most->bytes, MIN_ROWS * row_size), edges);
    if (query_has_k(query))
        rows = MIN(rows, most->results / MAX(query->k, 1) + 1);
    rows = MIN(MIN(rows, most->rows), end - first);
    return query_is_match(query)
               ? ragged_rows_per_request(planner->call, &query->ragged, first, rows,
                                         (struct ragged_budget){.bytes = most->bytes})
               : rows;
}

/* ---- Through the region ---- */

static const struct request_limits shared_limits = {1 << 18, 1 << 22, 1 << 22};
/* A request's results fit one of the server's pieces, unless they are lists. */
#define SHARED_RESULT_BYTES ((size_t)4 << 20)
/* The room for each list within a radius, whose length nobody knows. What does not fit comes by the
 * socket. */
#define RADIUS_LIST_BYTES ((size_t)4 << 10)

static bool has_radius_lists(const knnd_query *query)
{
    return query->output.kind == OUTPUT_LISTS && !query_has_k(query);
}

/* The room for one row's results, which is for the widest types until a reply has come. */
static size_t result_size(const struct planner *planner)
{
    const knnd_query *query = planner->query;
    const struct output *output = &query->output;
    size_t real = real_size(planner->index.dtype != 0 ? planner->index.dtype : KNND_F64);
    if (output->kind == OUTPUT_PAIRS)
        return 0;
    if (output->kind == OUTPUT_KTH)
        return real;
    if (output_detail(output) == KNND__DETAIL__DETAIL_COUNTS)
        return sizeof(uint32_t);
    if (has_radius_lists(query))
        return RADIUS_LIST_BYTES;
    bool has_row_numbers = query->row_numbers || planner->index.has_row_numbers;
    size_t id = has_row_numbers ? sizeof(uint32_t) : sizeof(int64_t);
    size_t reals = (size_t)output_has_reals(output) + output_has_keys(output);
    return sizeof(uint32_t) + query->k * (id + reals * real);
}

/* A streamed index needs more queries under way than a region holds. */
static size_t shareable_bytes(const struct planner *planner, size_t rows)
{
    if (query_is_match(planner->query) || planner->index.is_streamed)
        return 0;
    return rows * (query_point_size(planner->query) + result_size(planner));
}

/* Plans all but the offset. Returns false if the socket suits the request better. */
static bool plan_shared(const struct planner *planner, size_t first, size_t end, struct plan *plan)
{
    const knnd_query *query = planner->query;
    if (shareable_bytes(planner, end - first) < MIN_SHARED_BYTES)
        return false;
    size_t point = query_point_size(query), result = result_size(planner);
    size_t rows = rows_within(planner, limits_for(&query->output), first, end);
    if (query->output.kind != OUTPUT_LISTS) {
        /* A search of a middling size still has several requests, which overlap. */
        rows = MAX(rows, query->rows / SHARED_WINDOW);
        rows = MIN(rows, rows_within(planner, &shared_limits, first, end));
        rows = MIN(rows, SHARED_RESULT_BYTES / MAX(result, 1));
    }
    /* In a small region, lists within a radius get less room, and the others fewer rows. */
    size_t most = region_size(region_of(planner->call)) / 2;
    rows = MIN(rows, most / (has_radius_lists(query) ? MAX(2 * point, 1) : point + result));
    size_t results = MIN(rows * result, most - rows * point);

    /* The server may cut the results into pieces, and aligns each array of each. */
    size_t padding = results > 0 ? results / 64 + 16 * BLOCK_ALIGNMENT : 0;
    *plan = (struct plan){.rows = rows, .room_size = results + padding};
    plan->size = roundup(rows * point, BLOCK_ALIGNMENT) + plan->room_size;
    return plan->size >= MIN_SHARED_BYTES;
}

/* ---- Either way ---- */

struct plan plan_request(const struct planner *planner, size_t first, size_t end)
{
    struct plan plan;
    if (plan_shared(planner, first, end, &plan) &&
        region_find(region_of(planner->call), plan.size, &plan.offset))
        return plan;
    const struct request_limits *most = limits_for(&planner->query->output);
    return (struct plan){.rows = rows_within(planner, most, first, end)};
}

bool plan_allows_more(const struct planner *planner, size_t first)
{
    const knnd_call *call = planner->call;
    struct plan plan;
    if (plan_shared(planner, first, planner->query->rows, &plan))
        return call->request_count < SHARED_WINDOW &&
               region_find(region_of(call), plan.size, &plan.offset);
    return call->request_count < (planner->index.is_streamed ? STREAMED_WINDOW : WINDOW);
}

size_t plan_expected_bytes(const struct planner *planner, size_t first)
{
    size_t bytes = shareable_bytes(planner, planner->query->rows - first);
    return has_radius_lists(planner->query) ? MIN(bytes, MIN_SHARED_BYTES) : bytes;
}
