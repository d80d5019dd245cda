/* The setters of a knnd_query, and the check that they make a search together. */
#include "client/lib/query.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

knnd_query *knnd_query_new(const char *index)
{
    knnd_query *query = malloc(sizeof *query);
    if (query == NULL)
        return NULL;
    *query = (knnd_query){.max_distance = INFINITY};
    snprintf(query->index, sizeof query->index, "%s", index);
    return query;
}

void knnd_query_free(knnd_query *query)
{
    free(query);
}

/* ---- Questions ---- */

void knnd_query_set_k(knnd_query *query, uint32_t k)
{
    query->question = KNND__QUERY__QUESTION_K;
    query->k = k;
}

void knnd_query_set_radius(knnd_query *query, double radius)
{
    query->question = KNND__QUERY__QUESTION_RADIUS;
    query->radius = radius;
}

void knnd_query_set_radii(knnd_query *query, const double *radii)
{
    query->question = KNND__QUERY__QUESTION_RADII;
    query->radii = radii;
}

void knnd_query_set_edges(knnd_query *query, const double *edges, uint32_t bins)
{
    query->question = KNND__QUERY__QUESTION_EDGES;
    query->edges = edges;
    query->edge_count = (size_t)bins + 1;
}

/* ---- Points and options ---- */

void knnd_query_set_points(knnd_query *query, knnd_dtype dtype, const void *points, size_t rows,
                           uint32_t dimensions)
{
    query->source = SOURCE_POINTS;
    query->dtype = dtype;
    query->points = points;
    query->rows = rows;
    query->dimensions = dimensions;
}

void knnd_query_set_own_rows(knnd_query *query, uint64_t first_row, size_t rows)
{
    query->source = SOURCE_OWN_ROWS;
    query->first_own_row = first_row;
    query->rows = rows;
}

void knnd_query_set_items(knnd_query *query, const knnd_item *items, const uint64_t *offsets,
                          size_t rows)
{
    query->source = SOURCE_ITEMS;
    query->dtype = KNND_I64;
    query->ragged = (struct ragged_rows){items, sizeof *items, offsets};
    query->rows = rows;
}

void knnd_query_set_text(knnd_query *query, knnd_dtype dtype, const char *text,
                         const uint64_t *offsets, size_t rows)
{
    query->source = SOURCE_TEXT;
    query->dtype = dtype;
    query->ragged = (struct ragged_rows){text, sizeof *text, offsets};
    query->rows = rows;
}

void knnd_query_set_candidates(knnd_query *query, uint32_t candidates)
{
    query->candidates = candidates;
}

void knnd_query_set_first_row(knnd_query *query, uint64_t first_row)
{
    query->first_row = first_row;
}

void knnd_query_set_max_distance(knnd_query *query, double distance)
{
    query->max_distance = distance;
}

void knnd_query_set_unit(knnd_query *query, knnd_unit unit)
{
    query->unit = unit;
}

void knnd_query_set_row_numbers(knnd_query *query, bool row_numbers)
{
    query->row_numbers = row_numbers;
}

void knnd_query_set_skip_invalid(knnd_query *query, bool skip)
{
    query->skip_invalid = skip;
}

void knnd_query_set_generation(knnd_query *query, uint64_t generation)
{
    query->generation = generation;
}

/* ---- Outputs ---- */

void knnd_query_set_output(knnd_query *query, int64_t *ids, knnd_dtype dtype, void *distances,
                           uint32_t *counts)
{
    struct output *output = &query->output;
    *output = (struct output){.kind = OUTPUT_ARRAYS, .dtype = dtype};
    output->ids = ids;
    output->distances = distances;
    output->counts = counts;
}

void knnd_query_set_keys_output(knnd_query *query, void *keys)
{
    query->output.keys = keys;
}

void knnd_query_set_kth_output(knnd_query *query, knnd_dtype dtype, void *distances)
{
    query->output = (struct output){.kind = OUTPUT_KTH, .dtype = dtype, .distances = distances};
}

void knnd_query_set_pairs_output(knnd_query *query, uint64_t *counts, uint64_t *below,
                                 uint64_t *above)
{
    query->output = (struct output){.kind = OUTPUT_PAIRS};
    query->output.bins = counts;
    query->output.below = below;
    query->output.above = above;
}

void knnd_query_set_list_output(knnd_query *query, knnd_detail detail, knnd_dtype dtype,
                                knnd_receiver *receiver, void *context)
{
    query->output = (struct output){
        .kind = OUTPUT_LISTS,
        .dtype = dtype,
        .detail = detail,
        .receiver = receiver,
        .context = context,
    };
}

void knnd_query_set_match_output(knnd_query *query, int64_t *ids, uint32_t *scores,
                                 uint32_t *counts)
{
    query->output = (struct output){.kind = OUTPUT_MATCHES};
    query->output.ids = ids;
    query->output.scores = scores;
    query->output.counts = counts;
}

void knnd_query_set_edits_output(knnd_query *query, uint32_t *distances, bool *exact)
{
    query->output.edits = distances;
    query->output.exact = exact;
}

bool output_has_reals(const struct output *output)
{
    return output->distances != NULL || output->detail == KNND_WITH_DISTANCES ||
           output_has_keys(output);
}

Knnd__Detail output_detail(const struct output *output)
{
    if (output->kind == OUTPUT_KTH)
        return KNND__DETAIL__DETAIL_KTH;
    if (output_has_reals(output))
        return KNND__DETAIL__DETAIL_FULL;
    bool has_ids = output->ids != NULL || output->kind == OUTPUT_LISTS;
    return has_ids ? KNND__DETAIL__DETAIL_IDS : KNND__DETAIL__DETAIL_COUNTS;
}

/* ---- Checking ---- */

static const char *output_error(const knnd_query *query)
{
    const struct output *output = &query->output;
    bool is_lists = output->kind == OUTPUT_LISTS;
    if ((query->question == KNND__QUERY__QUESTION_EDGES) != (output->kind == OUTPUT_PAIRS))
        return "edges and knnd_query_set_pairs_output() go only with each other";
    if (!query_has_k(query) && !is_lists && output_detail(output) != KNND__DETAIL__DETAIL_COUNTS)
        return "a radius gives only counts, or lists by knnd_query_set_list_output()";
    if (output->keys != NULL && output->kind != OUTPUT_ARRAYS)
        return "an array of keys goes only with knnd_query_set_output()";
    if (is_lists && (output->detail < KNND_WITH_IDS || output->detail > KNND_WITH_KEYS))
        return "the lists' detail must be a knnd_detail";
    if (is_lists ? output->receiver == NULL
                 : output->kind == OUTPUT_KTH && output->distances == NULL)
        return "the output is NULL";
    if (output_has_reals(output) && !dtype_is_real(output->dtype))
        return "the output's dtype must be KNND_F32 or KNND_F64";
    return NULL;
}

static const char *match_error(const knnd_query *query)
{
    const struct output *output = &query->output;
    if (query_is_match(query) != (output->kind == OUTPUT_MATCHES))
        return "items or text, and knnd_query_set_match_output(), go only with each other";
    if (query->source == SOURCE_TEXT && !dtype_is_textual(query->dtype))
        return "the dtype of text must be KNND_TOKENS or KNND_TEXT";
    bool is_text = query->source == SOURCE_TEXT && query->dtype == KNND_TEXT;
    if (!is_text && (query->candidates > 0 || output->edits != NULL || output->exact != NULL))
        return "only KNND_TEXT has candidates and edit distances";
    if (query_is_match(query) && query->skip_invalid)
        return "a match has no invalid rows to skip";
    bool has_distances =
        !query_has_k(query) || query->max_distance != INFINITY || query->unit != KNND_DEFAULT_UNIT;
    return query_is_match(query) && has_distances ? "a match takes k, and no distance or unit"
                                                  : NULL;
}

const char *query_error(const knnd_query *query)
{
    Knnd__Query__QuestionCase question = query->question;
    if (question == KNND__QUERY__QUESTION__NOT_SET)
        return "the query needs a question: k, a radius, radii or edges";
    if (question == KNND__QUERY__QUESTION_RADII && query->radii == NULL && query->rows > 0)
        return "the radii are NULL";
    if (question == KNND__QUERY__QUESTION_EDGES && (query->edges == NULL || query->edge_count < 2))
        return "a bin needs two edges";
    const char *error = match_error(query);
    return error != NULL ? error : output_error(query);
}
