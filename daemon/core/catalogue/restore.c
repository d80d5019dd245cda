/* It reads every file's head, plans and claims the memory of all together, and only then reads the
 * bodies. So what serves does not depend on the order of the files. */
#include "daemon/core/catalogue/restore.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/resources.h"
#include "daemon/core/catalogue/migration.h"
#include "daemon/core/catalogue/planner.h"
#include "daemon/core/catalogue/reserve.h"
#include "daemon/store/index_file.h"

struct restoration {
    struct core *core;
    const atomic_bool *cancel;
    struct error *error;
    bool failed;
    struct list files; /* those whose head has been read, oldest first */
};

struct index_file {
    struct plan_request request;
    struct restoration *restoration;
    struct index_header head;
    struct index *index;
    struct index_size size; /* while it is admitted */
};

static struct index_file *file_at(struct list *link)
{
    return CONTAINER_OF(link, struct index_file, request.link);
}

static void file_destroy(struct index_file *file)
{
    list_remove(&file->request.link);
    index_release(file->index);
    free(file);
}

static bool is_over(const struct restoration *self)
{
    return self->failed || *self->cancel;
}

static void refuse(struct restoration *self, const char *name, const struct error *reason)
{
    struct core *core = self->core;
    if (*self->cancel)
        return;
    if (reason->code == ERROR_DEVICE) {
        *self->error = *reason;
        error_wrap(self->error, "restoring %s", name);
        self->failed = true;
        return;
    }
    log_error("refused %s/%s" STORE_SUFFIX ", and kept it: %s", store_path(core->store), name,
              reason->message);
    /* Others may take its room from here on, and must come before it at the next start. */
    store_write_note(core->store, name, "", 0);
    self->failed = !catalogue_refuse(&core->catalogue, name, reason, self->error);
}

void restore_note_reservation(const struct core *core, const struct index *index)
{
    store_write_note(core->store, index->name, index->reservation.devices,
                     core->engine->device_count * sizeof *index->reservation.devices);
}

/* ---- Heads ---- */

static bool read_head(struct index_file *file, struct error *error)
{
    const struct core *core = file->restoration->core;
    struct plan_request *request = &file->request;
    struct dataset *data = &file->index->data;
    int fd = store_read(core->store, file->index->name, error);
    if (fd < 0)
        return false;
    bool ok = index_file_read_header(fd, &file->head, data, error);
    store_read_note(fd, request->former, sizeof request->former);
    close(fd);
    if (!ok)
        return false;
    request->shape = file->head.shape;
    request->host_bytes = dataset_shape_host_size(&request->shape, data->is_labelled);
    return names_check_columns(data->columns, data->column_count, error) &&
           (request->shape.kind == &inverted_kind || core_supports(core, &data->space, error));
}

static bool add_file(struct restoration *self, const char *name, struct error *error)
{
    struct index_file *file = malloc(sizeof *file);
    struct index *index = file != NULL ? index_create(&self->core->catalogue, name) : NULL;
    if (index == NULL) {
        free(file);
        return error_no_memory(error);
    }
    *file = (struct index_file){.restoration = self, .index = index};
    list_append(&self->files, &file->request.link);
    if (read_head(file, error))
        return true;
    file_destroy(file);
    return false;
}

static void visit(const char *name, void *context)
{
    struct restoration *self = context;
    struct error reason;
    if (is_over(self))
        return;
    if (!names_check_index(name, &reason))
        log_warning("ignored %s/%s" STORE_SUFFIX ": %s", store_path(self->core->store), name,
                    reason.message);
    else if (!add_file(self, name, &reason))
        refuse(self, name, &reason);
}

/* ---- Bodies ---- */

static bool is_unchanged(const struct index_file *file, int fd, struct error *error)
{
    struct index_header head;
    struct dataset data = {0};
    bool ok = index_file_read_header(fd, &head, &data, error) &&
              (data.generation == file->index->data.generation ||
               FAIL(error, ERROR_STORAGE, "it was replaced during the start"));
    dataset_clear(&data);
    return ok;
}

/* The file is opened again, since there may be more indexes than descriptors. */
static bool read_body(void *context, struct error *error)
{
    struct index_file *file = context;
    const struct restoration *self = file->restoration;
    int fd = store_read(self->core->store, file->index->name, error);
    if (fd < 0)
        return false;
    bool ok = is_unchanged(file, fd, error) &&
              index_file_read_body(fd, &file->head, &file->index->data, cores_available(),
                                   self->cancel, error);
    close(fd);
    return ok && migrate(self->core, file->index, &file->head, &file->size, self->cancel, error);
}

static struct index_size size_of(const struct index_file *file)
{
    const struct plan_request *request = &file->request;
    return (struct index_size){request->shape,
                               .plan = plan_request_is_granted(request) ? &request->plan : NULL};
}

/* Takes the file. */
static void restore(struct restoration *self, struct index_file *file)
{
    struct core *core = self->core;
    struct index *index = file->index;
    uint64_t start = core->now();
    struct error reason;
    file->size = size_of(file);
    if (index_load(index, &file->size, read_body, file, &reason)) {
        index_publish(index);
        restore_note_reservation(core, index);
        log_line("restored %s: %s, generation %016" PRIx64 ", in %.2f s", index->name,
                 dataset_describe(&index->data).text, index->data.generation,
                 (double)(core->now() - start) / SECOND);
    } else {
        refuse(self, index->name, &reason);
    }
    file_destroy(file);
}

static void restore_all(struct restoration *self)
{
    /* An index that a device fails to take looks for other room, which must not be a later one's.
     * A claim fails only if a reload has lowered the limits, and admitting then says so. */
    LIST_EACH (link, &self->files) {
        const struct index_size size = size_of(file_at(link));
        if (size.plan != NULL)
            index_reserve(file_at(link)->index, &size, &(struct error){0});
    }
    LIST_EACH (link, &self->files) {
        if (!is_over(self) && plan_request_is_granted(&file_at(link)->request))
            restore(self, file_at(link));
    }
    /* These get the room of any that proved damaged, or else the reason that a load would. */
    LIST_EACH (link, &self->files) {
        if (!is_over(self))
            restore(self, file_at(link));
    }
}

bool restore_indexes(struct core *core, const atomic_bool *cancel, struct error *error)
{
    if (core->store == NULL)
        return true;
    struct restoration self = {.core = core, .cancel = cancel, .error = error};
    list_init(&self.files);
    bool ok = store_each(core->store, visit, &self, error) && !self.failed &&
              plan_jointly(&self.files, &core->catalogue, error);
    if (ok)
        restore_all(&self);
    LIST_EACH (link, &self.files)
        file_destroy(file_at(link));
    return ok && !self.failed;
}
