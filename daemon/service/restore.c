#include "daemon/service/restore.h"

#include <inttypes.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/service/admission.h"
#include "daemon/store/stored.h"
#include "proto/util/clock.h"
#include "proto/util/cores.h"

struct restoration {
    struct service *service;
    const atomic_bool *cancel;
    struct error *error;
    bool failed;

    /* The file in hand. */
    int fd;
    struct stored_head head;
    struct index *index;
};

static bool read_body(void *context, struct error *error)
{
    struct restoration *self = context;
    return stored_read_body(self->fd, &self->head, &self->index->data, cores_available(),
                            self->cancel, error);
}

static bool read_index(struct restoration *self, struct error *error)
{
    struct dataset *data = &self->index->data;
    if (!stored_read_head(self->fd, &self->head, data, error))
        return false;
    const struct extent extent = {.outline = self->head.outline};
    return names_check_columns(data->columns, data->column_count, error) &&
           (extent.outline.is_corpus || service_supports(self->service, &data->space, error)) &&
           index_admit(self->index, &extent, read_body, self, error);
}

static bool restore(struct restoration *self, const char *name, struct error *error)
{
    struct service *service = self->service;
    uint64_t start = service->now();
    struct index *index = self->index = index_create(&service->catalogue, name);
    if (index == NULL)
        return error_no_memory(error);

    self->fd = store_read(service->store, name, error);
    bool ok = self->fd >= 0 && read_index(self, error);
    if (self->fd >= 0)
        close(self->fd);
    if (ok) {
        index_publish(index);
        log_line("restored %s: %s, generation %016" PRIx64 ", in %.2f s", name,
                 dataset_caption(&index->data).text, index->data.generation,
                 (double)(service->now() - start) / SECOND);
    }
    index_release(index);
    return ok;
}

static void visit(const char *name, void *context)
{
    struct restoration *self = context;
    const char *folder = store_path(self->service->store);
    struct error reason;
    if (self->failed || *self->cancel)
        return;
    if (!names_check_index(name, &reason)) {
        log_warning("ignored %s/%s" STORE_SUFFIX ": %s", folder, name, reason.message);
        return;
    }
    if (restore(self, name, &reason) || *self->cancel)
        return;

    if (reason.code == ERROR_DEVICE) {
        *self->error = reason;
        error_wrap(self->error, "restoring %s", name);
        self->failed = true;
    } else {
        log_error("refused %s/%s" STORE_SUFFIX ", and kept it: %s", folder, name, reason.message);
        self->failed = !catalogue_refuse(&self->service->catalogue, name, &reason, self->error);
    }
}

bool restore_indexes(struct service *service, const atomic_bool *cancel, struct error *error)
{
    struct restoration self = {.service = service, .cancel = cancel, .error = error};
    return service->store == NULL ||
           (store_each(service->store, visit, &self, error) && !self.failed);
}
