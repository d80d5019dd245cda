/* From a request to a search. This alone knows which kind of question each request asks. */
#ifndef DAEMON_CORE_QUERIES_POSE_H
#define DAEMON_CORE_QUERIES_POSE_H

#include "daemon/core/queries/question.h"

/* The name of the index that the request is about. */
const char *pose_subject(const Knnd__Request *request);

/* Validates the request, and returns a search that has yet to be made a task; or NULL. */
struct search *pose(struct index *index, const Knnd__Request *request, struct error *error);

#endif
