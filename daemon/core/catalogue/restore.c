/* Restoring reads every file's header, plans and reserves the memory of all together, and only then
 * reads the bodies. So what serves does not depend on the order of the files. */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/resources.h"
#include "daemon/core/catalogue/kind.h"
#include "daemon/store/index_file.h"

struct restoration {
    struct core *core;
    const atomic_bool *cancel;
    struct error *error;
    bool failed;
    struct list files; /* the stored indexes whose header has been read, oldest first */
};

struct stored_index {
    struct plan_request request;
    struct restoration *restoration;
    struct index_header header;
    struct index *index;
    struct index_size size; /* while it is loaded */
};

static struct stored_index *file_at(struct list *link)
{
    return CONTAINER_OF(link, struct stored_index, request.link);
}

static void file_destroy(struct stored_index *file)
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

/* ---- Headers ---- */

static bool read_header(struct stored_index *file, struct error *error)
{
    const struct core *core = file->restoration->core;
    struct plan_request *request = &file->request;
    struct dataset *data = &file->index->data;
    int fd = store_read(core->store, file->index->name, error);
    if (fd < 0)
        return false;
    bool ok = index_file_read_header(fd, &file->header, data, error);
    store_read_note(fd, request->former, sizeof request->former);
    close(fd);
    if (!ok)
        return false;
    request->shape = file->header.shape;
    request->shape.is_labelled = data->is_labelled;
    request->host_bytes = dataset_shape_host_size(&request->shape);
    const struct kind_ops *kind = kind_ops(request->shape.kind);
    return check_column_names(data->columns, data->column_count, error) &&
           (kind->check_support == NULL || kind->check_support(file->index, error));
}

static bool add_file(struct restoration *self, const char *name, struct error *error)
{
    struct stored_index *file = malloc(sizeof *file);
    struct index *index = file != NULL ? index_create(&self->core->catalogue, name) : NULL;
    if (index == NULL) {
        free(file);
        return error_no_memory(error);
    }
    *file = (struct stored_index){.restoration = self, .index = index};
    list_append(&self->files, &file->request.link);
    if (read_header(file, error))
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
    if (!check_index_name(name, &reason))
        log_warning("ignored %s/%s" STORE_SUFFIX ": %s", store_path(self->core->store), name,
                    reason.message);
    else if (!add_file(self, name, &reason))
        refuse(self, name, &reason);
}

/* ---- Migration ---- */

bool migration_resize(struct migration *migration, struct dataset_shape shape)
{
    const struct index_size size = {.shape = shape};
    migration->is_blocked = !index_reserve(migration->index, &size, &migration->obstacle);
    if (!migration->is_blocked)
        *migration->size = size;
    return !migration->is_blocked;
}

static bool migrate(struct stored_index *file, struct error *error)
{
    struct index *index = file->index;
    if (index->data.revision >= LOAD_REVISION && !file->header.is_uncentred)
        return true;
    struct migration migration = {index, &file->size, file->restoration->cancel,
                                  .is_uncentred = file->header.is_uncentred};
    if (!kind_ops(index->data.kind)->migrate(&migration, error))
        return false;
    if (migration.is_blocked)
        log_warning("%s was stored with %s, so its answers may be wrong until you load it again. "
                    "It cannot be migrated: %s",
                    index->name, migration.defect, migration.obstacle.message);
    else if (migration.defect != NULL)
        log_warning("%s was stored with %s, so every start rebuilds it until you load it again",
                    index->name, migration.defect);
    return true;
}

/* ---- Bodies ---- */

static bool is_unchanged(const struct stored_index *file, int fd, struct error *error)
{
    struct index_header header;
    struct dataset data = {0};
    bool ok = index_file_read_header(fd, &header, &data, error) &&
              (data.generation == file->index->data.generation ||
               FAIL(error, ERROR_STORAGE, "it was replaced during the start"));
    dataset_clear(&data);
    return ok;
}

/* The file is opened again, since there may be more indexes than descriptors. */
static bool read_body(void *context, struct error *error)
{
    struct stored_index *file = context;
    const struct restoration *self = file->restoration;
    int fd = store_read(self->core->store, file->index->name, error);
    if (fd < 0)
        return false;
    bool ok = is_unchanged(file, fd, error) &&
              index_file_read_body(fd, &file->header, &file->index->data, cores_available(),
                                   self->cancel, error);
    close(fd);
    return ok && migrate(file, error);
}

static struct index_size size_of(const struct stored_index *file)
{
    const struct plan_request *request = &file->request;
    return (struct index_size){request->shape,
                               .plan = plan_request_is_granted(request) ? &request->plan : NULL};
}

/* Loads or refuses the index, and destroys `file`. */
static void restore(struct restoration *self, struct stored_index *file)
{
    struct core *core = self->core;
    struct index *index = file->index;
    uint64_t start = core->now();
    struct error reason;
    file->size = size_of(file);
    if (index_load(index, &file->size, read_body, file, &reason)) {
        index_publish(index);
        restore_note_reservation(core, index);
        log_line("restored %s: %s, in %.2f s", index->name, index_summary(index).text,
                 (double)(core->now() - start) / SECOND);
    } else {
        refuse(self, index->name, &reason);
    }
    file_destroy(file);
}

static void restore_all(struct restoration *self)
{
    /* An index that a device fails to take looks for other room, which must not be a later one's.
     * Reserving fails only if a reload has lowered the limits, and loading then says so. */
    LIST_EACH (link, &self->files) {
        const struct index_size size = size_of(file_at(link));
        if (size.plan != NULL)
            index_reserve(file_at(link)->index, &size, &(struct error){0});
    }
    LIST_EACH (link, &self->files) {
        if (!is_over(self) && plan_request_is_granted(&file_at(link)->request))
            restore(self, file_at(link));
    }
    /* The rest get the room of any that proved damaged, or else the reason that a load would. */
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
