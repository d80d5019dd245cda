/* A histogram of the distances from the queries to the points. Each trip adds a run of queries to
 * the totals, and the last one replies. */
#include <string.h>

#include "daemon/service/question.h"
#include "daemon/service/reply.h"

struct pairs {
    struct search search;
    uint64_t *edges;  /* as keys; the ask's k says how many */
    uint64_t *totals; /* of what is below each edge, and not below the one before */
    uint64_t reach;   /* at least that of any pair below the last edge */
    uint64_t all;     /* pairs so far, wherever they fall */
};

static struct pairs *pairs_of(struct search *search)
{
    return CONTAINER_OF(search, struct pairs, search);
}

static bool take_edges(struct pairs *self, const uint8_t *given, size_t count, struct error *error)
{
    double edge = 0;
    for (size_t i = 0; i < count; i++) {
        double previous = edge;
        memcpy(&edge, given + i * sizeof edge, sizeof edge);
        if (!check_distance(edge, "an edge", error))
            return false;
        if (i > 0 && edge <= previous)
            return FAIL(error, ERROR_INVALID,
                        "the edges must ascend, but edge %zu is %.17g, after %.17g", i, edge,
                        previous);
        self->edges[i] = ruler_from(&self->search.form.ruler, edge);
        self->totals[i] = 0;
    }
    self->reach = ruler_within(&self->search.form.ruler, edge);
    search_set_pace_key(&self->search, edge);
    return true;
}

static bool start(struct search *search, const Knnd__Request *request, struct error *error)
{
    const Knnd__Query *query = request->query;
    struct pairs *self = pairs_of(search);
    size_t count = query->edges.len / sizeof(double);
    if (query->detail != KNND__DETAIL__DETAIL_FULL || query->with_keys || query->row_numbers)
        return FAIL(error, ERROR_INVALID, "pair counts have no details, keys or labels to choose");
    if (query->edges.len % sizeof(double) != 0 || count < 2)
        return FAIL(error, ERROR_INVALID, "the edges must be 2 or more float64, not %zu bytes",
                    query->edges.len);
    if (count > MAX_EDGES)
        return FAIL(error, ERROR_LIMIT, "there are %zu bins, above the limit of %d", count - 1,
                    MAX_EDGES - 1);
    if (!search_allocate(search, 2 * count * sizeof(uint64_t), error))
        return false;
    self->edges = search->extra;
    self->totals = self->edges + count;
    search->demand.errand = ERRAND_PAIRS;
    search->demand.ask.k = (uint32_t)count;
    return take_edges(self, query->edges.data, count, error);
}

static size_t plan(struct search *search)
{
    search->demand.queries = search->queries.count - search->answered;
    return search->demand.ask.k * sizeof(uint64_t);
}

static void fill(struct search *search, struct batch *batch)
{
    struct pairs *self = pairs_of(search);
    const struct demand *demand = &search->demand;
    memcpy(batch->edges + demand->slice.first_result, self->edges,
           demand->ask.k * sizeof *self->edges);
    for (uint32_t i = 0; i < demand->slice.queries; i++)
        batch->scopes[demand->slice.first_query + i] =
            queries_scope(&search->queries, search->answered + i, self->reach,
                          demand->slice.first_result, demand->ask.k);
}

static void reply(struct search *search)
{
    const struct pairs *self = pairs_of(search);
    size_t count = search->demand.ask.k;
    Knnd__Pairs body = KNND__PAIRS__INIT;
    body.generation = search->demand.index->data.generation;
    body.counts =
        (ProtobufCBinaryData){(count - 1) * sizeof(uint64_t), (uint8_t *)(self->totals + 1)};
    body.below = self->totals[0];
    body.above = self->all;
    body.streamed = index_is_streamed(search->demand.index, ERRAND_PAIRS);
    for (size_t i = 0; i < count; i++)
        body.above -= self->totals[i];

    Knnd__Reply reply = reply_envelope(search->task.id, false, KNND__REPLY__BODY_PAIRS, &body);
    frame_pack_into(search->piece, &reply.base, NULL);
}

static void answer(struct search *search, struct batch *batch, struct scratch *scratch)
{
    (void)scratch;
    struct pairs *self = pairs_of(search);
    const struct queries *queries = &search->queries;
    for (size_t i = 0; i < search->demand.ask.k; i++)
        self->totals[i] += batch->totals[search->demand.slice.first_result + i];
    for (uint32_t i = 0; i < search->demand.slice.queries; i++) {
        if (!queries_is_skipped(queries, search->answered + i))
            self->all += queries->index->data.tree->shape.points - queries->are_own;
    }
    search->answered += search->demand.slice.queries;
    if (search->answered == search->queries.count)
        reply(search);
}

const struct question pairs_question = {
    .size = sizeof(struct pairs),
    .start = start,
    .plan = plan,
    .fill = fill,
    .answer = answer,
    .answer_none = reply,
};
