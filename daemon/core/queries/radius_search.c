/* The points within a radius.
 *
 * One step counts them for a run of queries. For lists, more steps follow, each for as many of
 * those queries as fill a piece, with exactly enough results for each. A list that is too long for
 * that goes in pages: see pager.h.
 *
 * Where nothing is pruned, that would read every point twice. So there the first step lists
 * too, with the same room for each query. The search keeps the lists that fit, and the later steps
 * find only the rest. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "daemon/core/queries/pager.h"
#include "daemon/core/queries/point_search.h"

/* The most queries that are counted ahead of their lists. */
#define MAX_COUNTED 65536U
#define MAX_KEPT 4096U /* if their short lists are kept meanwhile */

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
/* So that a small index, which is quick to build, has lists of each kind. */
#define LONG_LIST 16U
#define MAX_PAGE 26U
#define SHORT_LIST 5U
#define KEEPS_LISTS(tree) ((tree)->shape.dimensions % 2 == 0)
#else
#define LONG_LIST MAX_K
#define MAX_PAGE (1U << 19)
#define SHORT_LIST 128U
#define KEEPS_LISTS(tree) prunes_nothing(&(tree)->prune_stats)
#endif

_Static_assert(3 * sizeof(double) * LONG_LIST < PIECE_BYTES, "it fits a piece in any format");
_Static_assert(SCRATCH_BYTES >= NEIGHBOUR_SORT_BYTES * MAX_PAGE, "a worker can sort a page");

struct radius_search {
    struct point_search points;
    uint64_t max_key; /* of the widest radius */
    double *radii;    /* [query], or NULL if all have the same; NaN skips the query */

    /* Of the run that was last counted: how many neighbours come before each query, and the end. */
    uint64_t *starts;
    uint32_t first_counted, counted_end;
    /* Its lists of up to SHORT_LIST, each with room for that many; or NULL if none are kept. */
    char *kept_keys;
    uint32_t *kept_ids;

    struct pager pager; /* of a list of more than LONG_LIST */
};

static bool wants_lists(const struct radius_search *self)
{
    return self->points.detail != DETAIL_COUNTS;
}

static size_t key_size(const struct radius_search *self)
{
    return scalar_size(self->points.converter.type);
}

/* ---- Starting ---- */

static bool copy_radii(struct radius_search *self, struct bytes radii, double *widest,
                       struct error *error)
{
    const struct point_search *points = &self->points;
    *widest = 0;
    for (size_t i = 0; i < points->search.count; i++) {
        self->radii[i] = bytes_f64(radii, i);
        if (points->skip_invalid && (isnan(self->radii[i]) || query_is_skipped(points, i))) {
            self->radii[i] = NAN;
            continue;
        }
        if (!check_distance(points, self->radii[i], "the radius", error))
            return FAIL_IN(error, "bad query: row %" PRIu64, points->search.first_row + i);
        *widest = MAX(*widest, self->radii[i]);
    }
    return true;
}

static bool start(struct search *search, const void *any_spec, struct error *error)
{
    struct radius_search *self = (struct radius_search *)search;
    const struct radius_spec *spec = any_spec;
    if (!point_search_start(search, &spec->points, error))
        return false;
    size_t count = search->count, radii = spec->has_radii ? count : 0;
    if (spec->has_radii && spec->radii.size != count * sizeof(double))
        return FAIL(error, ERROR_INVALID,
                    "%zu bytes of radii are not a float64 for each of %zu queries",
                    spec->radii.size, count);

    bool keeps = wants_lists(self) && KEEPS_LISTS(search->item.index->data.tree);
    size_t starts = 1 + (wants_lists(self) ? MIN(count, keeps ? MAX_KEPT : MAX_COUNTED) : 0);
    size_t kept = keeps ? (starts - 1) * SHORT_LIST : 0, kept_keys = kept * key_size(self);
    if (!search_allocate(search,
                         starts * sizeof(uint64_t) + radii * sizeof(double) + kept_keys +
                             kept * sizeof(uint32_t),
                         error))
        return false;
    self->starts = search->extra;
    self->radii = spec->has_radii ? (double *)(self->starts + starts) : NULL;
    if (keeps) {
        self->kept_keys = (char *)(self->starts + starts + radii);
        self->kept_ids = (uint32_t *)(self->kept_keys + kept_keys);
    }

    double widest = spec->radius;
    if (!(spec->has_radii ? copy_radii(self, spec->radii, &widest, error)
                          : check_distance(&self->points, widest, "the radius", error)))
        return false;
    self->max_key = largest_key_within(&self->points.converter, widest);
    point_search_set_workload(&self->points, widest);
    /* The lists' length is not known yet; the session holds back steps whose replies would not fit.
     */
    search->task.cost += wants_lists(self) ? 0 : MIN(count * sizeof(uint32_t), PIECE_BYTES);
    return true;
}

/* ---- Planning ---- */

/* `starts`, from the next query to be answered. */
static const uint64_t *next_starts(const struct radius_search *self)
{
    return self->starts + (self->points.search.answered - self->first_counted);
}

static bool is_counting(const struct radius_search *self)
{
    return self->points.search.answered >= self->counted_end;
}

/* Whether the search has the list of the step's nth query already. */
static bool is_kept(const struct radius_search *self, size_t nth)
{
    return self->kept_ids != NULL && !is_counting(self) &&
           next_starts(self)[nth + 1] - next_starts(self)[nth] <= SHORT_LIST;
}

static size_t plan_count(struct radius_search *self)
{
    struct search *search = &self->points.search;
    struct work_item *item = &search->item;
    bool keeps = self->kept_ids != NULL;
    size_t limit = keeps               ? MAX_KEPT
                   : wants_lists(self) ? MAX_COUNTED
                                       : PIECE_BYTES / sizeof(uint32_t);
    item->op = keeps ? &range_list_op : &range_count_op;
    item->result_starts = NULL;
    item->group.k = keeps ? SHORT_LIST : 1;
    item->queries = (uint32_t)MIN(search->count - search->answered, limit);
    return wants_lists(self) ? 0 : item->queries * sizeof(uint32_t);
}

static void start_pages(struct radius_search *self)
{
    const struct point_search *points = &self->points;
    const uint64_t *starts = next_starts(self);
    size_t fitting = (PIECE_BYTES - neighbours_size(points, 1, 0)) / neighbours_size(points, 0, 1);
    self->pager = (struct pager){
        .length = (uint32_t)(starts[1] - starts[0]),
        .max_key = self->radii == NULL ? self->max_key
                                       : largest_key_within(&points->converter,
                                                            self->radii[points->search.answered]),
        .selected = LONG_LIST,
        .room = (uint32_t)MIN(fitting, MAX_PAGE),
    };
    pager_start(&self->pager);
}

static size_t plan_page(struct radius_search *self)
{
    struct work_item *item = &self->points.search.item;
    if (!pager_has_more(&self->pager))
        start_pages(self);
    item->op = self->pager.next.selects ? &knn_select_op : &range_list_op;
    item->result_starts = NULL;
    item->group.k = self->pager.next.results;
    item->queries = 1;
    return neighbours_size(&self->points, 1, item->group.k);
}

/* Plans whole lists, or else a page of the next one. */
static size_t plan_lists(struct radius_search *self)
{
    const struct point_search *points = &self->points;
    struct work_item *item = &self->points.search.item;
    const uint64_t *starts = next_starts(self);
    uint32_t whole = 0, counted = self->counted_end - points->search.answered;
    while (whole < counted && starts[whole + 1] - starts[whole] <= LONG_LIST &&
           neighbours_size(points, whole + 1, starts[whole + 1] - starts[0]) <= PIECE_BYTES)
        whole++;
    if (whole == 0)
        return plan_page(self);

    item->op = &range_list_op;
    item->result_starts = starts;
    item->group.k = 0;
    item->queries = whole;
    return neighbours_size(points, whole, work_item_results(item, whole));
}

static size_t plan(struct search *search)
{
    struct radius_search *self = (struct radius_search *)search;
    return is_counting(self) ? plan_count(self) : plan_lists(self);
}

/* ---- On a device worker ---- */

static void set_own_radii(const struct radius_search *self, struct key_range *ranges)
{
    const struct search *search = &self->points.search;
    for (uint32_t i = 0; i < search->item.slice.queries; i++) {
        double radius = self->radii[search->answered + i];
        if (isnan(radius) || query_is_skipped(&self->points, search->answered + i))
            key_range_make_empty(&ranges[i]);
        else
            ranges[i].last_key = largest_key_within(&self->points.converter, radius);
    }
}

/* Gives each list exactly the results that were counted for it. */
static void place_lists(const struct radius_search *self, struct key_range *ranges)
{
    const struct work_item *item = &self->points.search.item;
    const uint64_t *starts = item->result_starts;
    for (uint32_t i = 0; i < item->slice.queries; i++) {
        ranges[i].first_result = item->slice.first_result + (uint32_t)(starts[i] - starts[0]);
        ranges[i].results = (uint32_t)(starts[i + 1] - starts[i]);
        if (ranges[i].results == 0 || is_kept(self, i))
            key_range_make_empty(&ranges[i]);
    }
}

static void fill(struct search *search, struct batch *batch)
{
    const struct radius_search *self = (struct radius_search *)search;
    struct key_range *ranges = batch->key_ranges + search->item.slice.first_query;
    point_search_fill(search, batch, self->max_key);
    if (self->radii != NULL)
        set_own_radii(self, ranges);
    if (search->item.result_starts != NULL)
        place_lists(self, ranges);
    if (pager_has_more(&self->pager)) { /* a page is the step's only query */
        const struct page *page = &self->pager.next;
        ranges->first_key = page->first.key;
        ranges->first_id = page->first.id;
        ranges->last_key = page->last.key;
        ranges->last_id = page->last.id;
    }
}

static void answer_counts(struct radius_search *self, uint32_t *counts)
{
    const struct search *search = &self->points.search;
    uint32_t queries = search->item.slice.queries;
    if (!wants_lists(self)) {
        neighbours_reply(&self->points, (struct neighbour_lists){queries, .counts = counts}, NULL);
        return;
    }
    self->first_counted = search->answered;
    self->counted_end = search->answered + queries;
    self->starts[0] = 0;
    for (size_t i = 0; i < queries; i++)
        self->starts[i + 1] = self->starts[i] + counts[i];
}

/* Keeps the first step's lists, and counts the points of each: see range_list.c. */
static uint32_t *keep_lists(struct radius_search *self, struct neighbour_lists lists,
                            uint32_t *counts)
{
    for (size_t i = 0, at = 0; i < self->points.search.item.slice.queries; i++, at += SHORT_LIST) {
        const char *keys = (char *)lists.keys + at * key_size(self);
        uint32_t count = 0;
        while (count < SHORT_LIST && lists.ids[at + count] != NO_ID)
            count++;
        memcpy(self->kept_keys + at * key_size(self), keys, count * key_size(self));
        memcpy(self->kept_ids + at, lists.ids + at, count * sizeof *lists.ids);
        memcpy(&counts[i], count > 0 ? (void *)&count : keys, sizeof count);
    }
    return counts;
}

static void answer_lists(struct radius_search *self, struct neighbour_lists lists,
                         struct neighbour_scratch *scratch)
{
    const uint64_t *starts = next_starts(self);
    lists.rows = self->points.search.item.slice.queries;
    lists.results = starts[lists.rows] - starts[0];
    lists.counts = scratch->counts;
    for (size_t i = 0; i < lists.rows; i++) {
        size_t count = lists.counts[i] = (uint32_t)(starts[i + 1] - starts[i]);
        if (!is_kept(self, i))
            continue;
        size_t from = (size_t)(starts + i - self->starts) * SHORT_LIST, to = starts[i] - starts[0];
        memcpy((char *)lists.keys + to * key_size(self), self->kept_keys + from * key_size(self),
               count * key_size(self));
        memcpy(lists.ids + to, self->kept_ids + from, count * sizeof *lists.ids);
    }
    neighbours_reply(&self->points, lists, scratch);
}

static void answer_page(struct radius_search *self, struct neighbour_lists page, void *scratch)
{
    const struct neighbour_row row = {self->points.converter.type, page.keys, page.ids};
    uint32_t count = pager_advance(&self->pager, row, scratch);
    page.rows = 1;
    page.results = count;
    page.counts = &count;
    page.continued = pager_has_more(&self->pager);
    if (count > 0)
        neighbours_reply(&self->points, page, scratch);
}

static void answer(struct search *search, struct batch *batch, void *scratch)
{
    struct radius_search *self = (struct radius_search *)search;
    if (is_counting(self) && self->kept_ids != NULL)
        answer_counts(self, keep_lists(self, neighbours_in(&self->points, batch),
                                       ((struct neighbour_scratch *)scratch)->counts));
    else if (is_counting(self))
        answer_counts(self, batch->counts + search->item.slice.first_result);
    else if (search->item.result_starts != NULL)
        answer_lists(self, neighbours_in(&self->points, batch), scratch);
    else
        answer_page(self, neighbours_in(&self->points, batch), scratch);
}

const struct query_handler radius_handler = {
    .kind = &kdtree_kind,
    .size = sizeof(struct radius_search),
    .check = point_search_check_without_k,
    .start = start,
    .plan = plan,
    .fill = fill,
    .verify = point_search_verify,
    .answer = answer,
    .answer_empty = neighbours_reply_empty,
};
