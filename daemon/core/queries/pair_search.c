/* Pair counts: a histogram of the distances from the queries to the points. Each step adds a run of
 * queries to the totals, and the last one replies. */
#include <string.h>

#include "daemon/core/queries/point_search.h"

struct pair_search {
    struct point_search points;
    uint64_t *edges;  /* as keys; the work item's k says how many */
    uint64_t *totals; /* of the pairs below each edge, and not below the one before */
    uint64_t max_key; /* at least that of any pair below the last edge */
    uint64_t pairs;   /* so far, wherever they fall */
};

static bool check_spec(const struct pair_search *self, const struct pair_spec *spec,
                       struct error *error)
{
    if (spec->points.detail != DETAIL_FULL || spec->points.with_keys || spec->points.row_numbers)
        return FAIL(error, ERROR_INVALID, "pair counts have no details, keys or labels to choose");
    if (!check_edges(spec->edges, error) ||
        !check_distance(&self->points, bytes_f64(spec->edges, 0), "an edge", error))
        return false;
    return count_edges(spec->edges) <= MAX_EDGES ||
           FAIL(error, ERROR_LIMIT, "there are %zu bins, above the limit of %d",
                count_edges(spec->edges) - 1, MAX_EDGES - 1);
}

static bool start(struct search *search, const void *any_spec, struct error *error)
{
    struct pair_search *self = (struct pair_search *)search;
    const struct pair_spec *spec = any_spec;
    size_t count = count_edges(spec->edges);
    if (!point_search_start(search, &spec->points, error) || !check_spec(self, spec, error) ||
        !search_allocate(search, 2 * count * sizeof(uint64_t), error))
        return false;

    self->edges = search->extra;
    self->totals = self->edges + count;
    for (size_t i = 0; i < count; i++) {
        self->edges[i] = smallest_key_from(&self->points.converter, bytes_f64(spec->edges, i));
        self->totals[i] = 0;
    }
    double last = bytes_f64(spec->edges, count - 1);
    self->max_key = largest_key_within(&self->points.converter, last);
    point_search_set_workload(&self->points, last);
    search->item.op = &pair_count_op;
    search->item.group.k = (uint32_t)count;
    return true;
}

static size_t plan(struct search *search)
{
    search->item.queries = search->count - search->answered;
    return search->item.group.k * sizeof(uint64_t);
}

static void fill(struct search *search, struct batch *batch)
{
    const struct pair_search *self = (struct pair_search *)search;
    const struct work_item *item = &search->item;
    point_search_fill(search, batch, self->max_key);
    memcpy(batch->edges + item->slice.first_result, self->edges,
           item->group.k * sizeof *self->edges);
}

static void reply(struct search *search)
{
    const struct pair_search *self = (struct pair_search *)search;
    const struct work_item *item = &search->item;
    struct pair_result result = {
        .generation = item->index->data.generation,
        .bins.counts = bytes_of(self->totals + 1, item->group.k - 1, sizeof *self->totals),
        .bins.below = self->totals[0],
        .bins.above = self->pairs,
        .streamed = index_is_streamed(item->index, item->op),
    };
    for (size_t i = 0; i < item->group.k; i++)
        result.bins.above -= self->totals[i];
    search_reply(search, &result);
}

static void answer(struct search *search, struct batch *batch, void *scratch)
{
    (void)scratch;
    struct pair_search *self = (struct pair_search *)search;
    const struct work_item *item = &search->item;
    for (size_t i = 0; i < item->group.k; i++)
        self->totals[i] += batch->totals[item->slice.first_result + i];
    for (uint32_t i = 0; i < item->slice.queries; i++) {
        if (!query_is_skipped(&self->points, search->answered + i))
            self->pairs += item->index->data.tree->shape.points - self->points.is_self_join;
    }
    search->answered += item->slice.queries;
    if (!search_has_more(search))
        reply(search);
}

const struct query_handler pair_handler = {
    .kind = &kdtree_kind,
    .size = sizeof(struct pair_search),
    .check = point_search_check_without_k,
    .start = start,
    .plan = plan,
    .fill = fill,
    .verify = point_search_verify,
    .answer = answer,
    .answer_empty = reply,
};
