/* A histogram of the distances from the queries to the points. Each trip adds a run of queries to
 * the totals, and the last one replies. */
#include <string.h>

#include "daemon/core/queries/question.h"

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

static void take_edges(struct pairs *self, const ProtobufCBinaryData *given)
{
    const struct key_converter *converter = &self->search.form.converter;
    for (size_t i = 0; i < edges_count(given); i++) {
        self->edges[i] = smallest_key_from(converter, real_at(given, i));
        self->totals[i] = 0;
    }
    double last = real_at(given, edges_count(given) - 1);
    self->reach = largest_key_within(converter, last);
    search_set_pace_key(&self->search, last);
}

static bool start(struct search *search, const Knnd__Request *request, struct error *error)
{
    const Knnd__Query *query = request->query;
    struct pairs *self = pairs_of(search);
    size_t count = edges_count(&query->edges);
    if (query->detail != KNND__DETAIL__DETAIL_FULL || query->with_keys || query->row_numbers)
        return FAIL(error, ERROR_INVALID, "pair counts have no details, keys or labels to choose");
    if (!edges_check(&query->edges, error) ||
        !check_distance(real_at(&query->edges, 0), "an edge", error))
        return false;
    if (count > MAX_EDGES)
        return FAIL(error, ERROR_LIMIT, "there are %zu bins, above the limit of %d", count - 1,
                    MAX_EDGES - 1);
    if (!search_allocate(search, 2 * count * sizeof(uint64_t), error))
        return false;
    self->edges = search->extra;
    self->totals = self->edges + count;
    search->item.op = &pair_count_op;
    search->item.group.k = (uint32_t)count;
    take_edges(self, &query->edges);
    return true;
}

static size_t plan(struct search *search)
{
    search->item.queries = search->queries.count - search->answered;
    return search->item.group.k * sizeof(uint64_t);
}

static void fill(struct search *search, struct batch *batch)
{
    struct pairs *self = pairs_of(search);
    const struct work_item *item = &search->item;
    memcpy(batch->edges + item->slice.first_result, self->edges,
           item->group.k * sizeof *self->edges);
    for (uint32_t i = 0; i < item->slice.queries; i++)
        batch->key_ranges[item->slice.first_query + i] =
            queries_key_range(&search->queries, search->answered + i, self->reach,
                              item->slice.first_result, item->group.k);
}

static void reply(struct search *search)
{
    const struct pairs *self = pairs_of(search);
    size_t count = search->item.group.k;
    Knnd__Pairs body = KNND__PAIRS__INIT;
    body.generation = search->item.index->data.generation;
    body.counts = array_of(self->totals + 1, count - 1, sizeof *self->totals);
    body.below = self->totals[0];
    body.above = self->all;
    body.streamed = index_is_streamed(search->item.index, &pair_count_op);
    for (size_t i = 0; i < count; i++)
        body.above -= self->totals[i];
    search_pack(search, KNND__REPLY__BODY_PAIRS, &body);
}

static void answer(struct search *search, struct batch *batch, struct scratch *scratch)
{
    (void)scratch;
    struct pairs *self = pairs_of(search);
    const struct queries *queries = &search->queries;
    for (size_t i = 0; i < search->item.group.k; i++)
        self->totals[i] += batch->totals[search->item.slice.first_result + i];
    for (uint32_t i = 0; i < search->item.slice.queries; i++) {
        if (!queries_is_skipped(queries, search->answered + i))
            self->all += queries->index->data.tree->shape.points - queries->are_own;
    }
    search->answered += search->item.slice.queries;
    if (!search_has_more(search))
        reply(search);
}

const struct query_handler pairs_question = {
    .size = sizeof(struct pairs),
    .start = start,
    .plan = plan,
    .fill = fill,
    .answer = answer,
    .answer_none = reply,
};
