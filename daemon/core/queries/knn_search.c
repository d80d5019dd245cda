/* The k nearest points. Each step answers a run of queries, with k results for each. */
#include <math.h>
#include <string.h>

#include "daemon/core/queries/point_search.h"

/* The bytes of arrays for one query, in a result. */
static size_t row_size(struct search *search)
{
    return neighbours_size(point_search_of(search), 1, search->item.group.k);
}

static bool check(const struct index *index, const void *any_spec, size_t *room,
                  struct error *error)
{
    const struct knn_spec *spec = any_spec;
    if (!spec->has_k)
        return FAIL(error, ERROR_INVALID, "the query has no k, radius or edges");
    return point_search_check(index, &spec->points, room, error);
}

static bool start(struct search *search, const void *any_spec, struct error *error)
{
    const struct knn_spec *spec = any_spec;
    double max_distance = spec->points.has_max_distance ? spec->points.max_distance : INFINITY;
    point_search_of(search)->reads_rows_once = true;
    if (!point_search_start(search, &spec->points, error) || !check_k(spec->k, error) ||
        !check_distance(point_search_of(search), max_distance, "the maximum distance", error))
        return false;

    search->item.op = spec->k <= MAX_KNN_K ? &knn_op : &knn_select_op;
    search->item.group.max_key =
        largest_key_within(&point_search_of(search)->converter, max_distance);
    search->item.group.k = spec->k;
    search->task.work *= spec->k;
    search->task.cost += MIN(search->count * row_size(search), PIECE_BYTES);
    return true;
}

static size_t plan(struct search *search)
{
    struct work_item *item = &search->item;
    size_t most = neighbours_piece_limit(point_search_of(search)) / row_size(search);
    item->queries = (uint32_t)MIN(search->count - search->answered, most);
    item->group.first_excluded = query_excluded_id(point_search_of(search), search->answered);
    return item->queries * row_size(search);
}

static void fill(struct search *search, struct batch *batch)
{
    neighbours_convert(point_search_of(search));
    point_search_fill(search, batch, search->item.group.max_key);
}

static uint32_t count_row(const struct point_search *self, const uint32_t *ids, size_t row)
{
    uint32_t k = self->search.item.group.k;
    uint32_t count = query_is_skipped(self, self->search.answered + row) ? 0 : k;
    while (count > 0 && ids[row * k + count - 1] == NO_ID)
        count--;
    return count;
}

/* Counts each row's neighbours, and closes the gaps that short rows leave. Returns the total. */
static size_t compact_rows(const struct point_search *self, struct neighbour_lists lists)
{
    size_t key_size = scalar_size(self->converter.type), total = 0;
    char *keys = lists.keys;
    for (size_t row = 0; row < lists.rows; row++) {
        size_t first = row * self->search.item.group.k;
        uint32_t count = count_row(self, lists.ids, row);
        if (total < first) {
            memmove(lists.ids + total, lists.ids + first, count * sizeof *lists.ids);
            memmove(keys + total * key_size, keys + first * key_size, count * key_size);
        }
        lists.counts[row] = count;
        total += count;
    }
    return total;
}

static void keep_kth_keys(const struct point_search *self, struct neighbour_lists lists)
{
    size_t k = self->search.item.group.k, size = scalar_size(self->converter.type);
    uint64_t missing = key_bits(&self->converter, INFINITY);
    char *keys = lists.keys;
    for (size_t row = 0; row < lists.rows; row++) {
        bool is_full = count_row(self, lists.ids, row) == k;
        memmove(keys + row * size, is_full ? keys + ((row + 1) * k - 1) * size : (char *)&missing,
                size);
    }
}

static void answer(struct search *search, struct batch *batch, void *any_scratch)
{
    struct point_search *self = point_search_of(search);
    if (neighbours_are_converted(self)) {
        neighbours_reply_converted(self);
        return;
    }
    struct neighbour_scratch *scratch = any_scratch;
    struct neighbour_lists lists = neighbours_in(self, batch);
    lists.rows = search->item.slice.queries;
    lists.counts = scratch->counts;
    if (self->detail == DETAIL_KTH)
        keep_kth_keys(self, lists);
    else
        lists.results = compact_rows(self, lists);
    neighbours_reply(self, lists, scratch);
}

const struct query_handler knn_handler = {
    .kind = &kdtree_kind,
    .size = sizeof(struct point_search),
    .check = check,
    .start = start,
    .plan = plan,
    .fill = fill,
    .verify = point_search_verify,
    .answer = answer,
    .answer_empty = neighbours_reply_empty,
};
