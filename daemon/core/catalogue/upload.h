/* An index on its way in. It collects pieces on the loop; commit.h tells the rest. */
#ifndef DAEMON_CORE_CATALOGUE_UPLOAD_H
#define DAEMON_CORE_CATALOGUE_UPLOAD_H

#include "daemon/core/core.h"
#include "daemon/core/task.h"
#include "proto/knnd.pb-c.h"

/* Neither borrows its arguments. After a failed append the upload is only fit to destroy. */
struct task *upload_create(struct core *core, const Knnd__UploadBegin *begin, struct owner_id owner,
                           const char *client, struct error *error);
bool upload_append(struct task *task, const Knnd__UploadPiece *piece, struct error *error);

#endif
