/* The k nearest points. Each trip answers a run of queries, with k results for each. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/core/queries/question.h"

static size_t row_size(const struct search *search)
{
    return form_size(&search->form, 1, search->item.group.k);
}

static bool start(struct search *search, const Knnd__Request *request, struct error *error)
{
    const Knnd__Query *query = request->query;
    bool bounded = query->reach_case == KNND__QUERY__REACH_MAX_DISTANCE;
    double reach = bounded ? query->max_distance : INFINITY;
    if (!check_k(query->k, error) || !check_distance(reach, "the maximum distance", error))
        return false;
    search->item.op = query->k <= MAX_KNN_K ? &knn_op : &knn_select_op;
    search->item.group =
        (struct query_group){largest_key_within(&search->form.converter, reach), .k = query->k};
    search->task.work *= query->k;
    search->task.cost += MIN(search->queries.count * row_size(search), PIECE_BYTES);
    return true;
}

static size_t plan(struct search *search)
{
    struct work_item *item = &search->item;
    item->queries =
        (uint32_t)MIN(search->queries.count - search->answered, PIECE_BYTES / row_size(search));
    item->group.first_excluded = queries_own_id(&search->queries, search->answered);
    return item->queries * row_size(search);
}

static void fill(struct search *search, struct batch *batch)
{
    const struct work_item *item = &search->item;
    for (uint32_t i = 0; op_has(item->op, IN_KEY_RANGES) && i < item->slice.queries; i++)
        batch->key_ranges[item->slice.first_query + i] =
            queries_key_range(&search->queries, search->answered + i, item->group.max_key,
                              item->slice.first_result + i * item->group.k, item->group.k);
}

static uint32_t count_row(const struct search *search, const uint32_t *ids, size_t query)
{
    uint32_t k = search->item.group.k;
    uint32_t count = queries_is_skipped(&search->queries, search->answered + query) ? 0 : k;
    while (count > 0 && ids[query * k + count - 1] == NO_ID)
        count--;
    return count;
}

/* Counts each row's neighbours and closes the gaps that short rows leave. Returns the total. */
static size_t compact_rows(const struct search *search, uint32_t *counts, uint32_t *ids, char *keys)
{
    size_t key_size = scalar_size(search->form.converter.type), total = 0;
    for (size_t query = 0; query < search->item.slice.queries; query++) {
        size_t first = query * search->item.group.k;
        uint32_t count = count_row(search, ids, query);
        if (total < first) {
            memmove(ids + total, ids + first, count * sizeof *ids);
            memmove(keys + total * key_size, keys + first * key_size, count * key_size);
        }
        counts[query] = count;
        total += count;
    }
    return total;
}

static void keep_last_keys(const struct search *search, const uint32_t *ids, void *keys)
{
    enum scalar type = search->form.converter.type;
    size_t k = search->item.group.k;
    for (size_t query = 0; query < search->item.slice.queries; query++) {
        bool full = count_row(search, ids, query) == k;
        scalar_set(type, keys, query,
                   full ? scalar_get(type, keys, (query + 1) * k - 1) : INFINITY);
    }
}

static void answer(struct search *search, struct batch *batch, struct scratch *scratch)
{
    struct piece piece = search_results(search, batch);
    piece.rows = search->item.slice.queries;
    piece.counts = scratch->counts;
    if (search->form.detail == KNND__DETAIL__DETAIL_KTH)
        keep_last_keys(search, piece.ids, piece.keys);
    else
        piece.results = compact_rows(search, scratch->counts, piece.ids, piece.keys);
    search_reply(search, piece, scratch);
}

const struct query_handler nearest_question = {
    .size = sizeof(struct search),
    .start = start,
    .plan = plan,
    .fill = fill,
    .answer = answer,
    .answer_none = search_reply_empty,
};
