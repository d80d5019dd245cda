#include "daemon/core/queries/pose.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The index that a request is about. */
struct subject {
    const char *name;
    uint64_t generation;
};

static struct subject subject_of(const Knnd__Request *request)
{
    switch (request->body_case) {
    case KNND__REQUEST__BODY_HISTOGRAM:
        return (struct subject){request->histogram->name, request->histogram->generation};
    case KNND__REQUEST__BODY_MATCH:
        return (struct subject){request->match->name, request->match->generation};
    default:
        return (struct subject){request->query->name, request->query->generation};
    }
}

const char *pose_subject(const Knnd__Request *request)
{
    return subject_of(request).name;
}

/* Returns NULL if the query does not make one. */
static const struct query_handler *question_of(const Knnd__Query *query, struct error *error)
{
    if (query->question_case == KNND__QUERY__QUESTION_K)
        return &nearest_question;
    if (query->question_case == KNND__QUERY__QUESTION__NOT_SET)
        error_set(error, ERROR_INVALID, "the query has no k, radius or edges");
    else if (query->reach_case != KNND__QUERY__REACH__NOT_SET)
        error_set(error, ERROR_INVALID, "a maximum distance goes only with k");
    else if (query->detail == KNND__DETAIL__DETAIL_KTH)
        error_set(error, ERROR_INVALID, "the k-th distance goes only with k");
    else
        return query->question_case == KNND__QUERY__QUESTION_EDGES ? &pairs_question
                                                                   : &radius_question;
    return NULL;
}

static bool check_generation(uint64_t pinned, const struct index *index, struct error *error)
{
    return pinned == 0 || pinned == index->data.generation ||
           FAIL(error, ERROR_STALE,
                "index '%s' was replaced: it is generation %016" PRIx64 ", not %016" PRIx64,
                index->name, index->data.generation, pinned);
}

static bool check_kind(bool is_match, const struct index *index, struct error *error)
{
    if (index->data.kind == &inverted_kind)
        return is_match || FAIL(error, ERROR_INVALID,
                                "index '%s' is a match index, which has no distances or "
                                "histograms: ask it for matches",
                                index->name);
    return !is_match || FAIL(error, ERROR_INVALID,
                             "index '%s' is a %s index of points, which has no matches: ask it for "
                             "neighbours, or load it with the match metric",
                             index->name, metric_name(index->data.space.metric));
}

/* With `room` for its queries after the question's own struct. */
static struct search *allocate(struct index *index, const struct query_handler *question,
                               const struct queries *queries, size_t room, struct error *error)
{
    struct search *search = malloc(question->size + room);
    if (search == NULL) {
        error_no_memory(error);
        return NULL;
    }
    memset(search, 0, question->size);
    search->task.cost = room;
    search->task.work = queries->count;
    search->task.subject = index->name;
    search->question = question;
    search->item.index = index;
    search->queries = *queries;
    return search;
}

static struct search *pose_query(struct index *index, const Knnd__Request *request,
                                 struct error *error)
{
    const Knnd__Query *query = request->query;
    const struct query_handler *question = question_of(query, error);
    struct queries queries;
    struct input_rows given;
    if (question == NULL || !queries_init(&queries, index, query, &given, error))
        return NULL;

    struct search *search = allocate(index, question, &queries, queries_size(&queries), error);
    if (search == NULL ||
        (form_init(&search->form, index, query, error) &&
         queries_take(&search->queries, given, (char *)search + question->size, error) &&
         question->start(search, request, error)))
        return search;
    search_discard(search);
    return NULL;
}

/* One whose queries are not points. There is one of them, unless it starts with others. */
static struct search *pose_other(struct index *index, const struct query_handler *question,
                                 const Knnd__Request *request, struct error *error)
{
    struct search *search = allocate(index, question, &(struct queries){.count = 1}, 0, error);
    if (search == NULL || question->start(search, request, error))
        return search;
    search_discard(search);
    return NULL;
}

struct search *pose(struct index *index, const Knnd__Request *request, struct error *error)
{
    bool is_match = request->body_case == KNND__REQUEST__BODY_MATCH;
    if (!check_generation(subject_of(request).generation, index, error) ||
        !check_kind(is_match, index, error))
        return NULL;
    if (request->body_case == KNND__REQUEST__BODY_QUERY)
        return pose_query(index, request, error);
    return pose_other(index, is_match ? &match_question : &histogram_question, request, error);
}
