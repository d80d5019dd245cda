/* An index on its way in. It collects pieces on the loop, departs to be built when committed, and
 * is published when it arrives back. Destroying it before then changes nothing. */
#ifndef DAEMON_SERVICE_UPLOAD_H
#define DAEMON_SERVICE_UPLOAD_H

#include "daemon/service/service.h"
#include "daemon/service/task.h"
#include "proto/knnd.pb-c.h"

/* Neither borrows its message. After a failed append the upload is only fit to destroy. */
struct task *upload_create(struct service *service, const Knnd__UploadBegin *begin,
                           struct error *error);
bool upload_append(struct task *task, const Knnd__UploadPiece *piece, struct error *error);

#endif
