#include "daemon/core/catalogue/change.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "daemon/server/protobuf/reply.h"

struct drop {
    struct task task;
    struct job job;
    struct core *core;
    uint64_t sequence;
    struct owner_id owner;
    char name[MAX_NAME + 1], client[CLIENT_NAME_SIZE];
    struct error error;
};

static struct drop *drop_of(struct task *task)
{
    return CONTAINER_OF(task, struct drop, task);
}

/* On the clerk. */
static void settle(struct job *job)
{
    struct drop *drop = CONTAINER_OF(job, struct drop, job);
    struct core *core = drop->core;
    bool is_temporary = owner_is_set(drop->owner);
    struct error error;
    if (!catalogue_has(&core->catalogue, drop->owner, drop->name, &error)) {
        drop->error = error;
    } else if (core->store != NULL && !is_temporary &&
               !store_remove(core->store, drop->name, &error)) {
        drop->error = error;
        log_error("dropping %s for %s: %s", drop->name, drop->client, error.message);
    } else {
        catalogue_drop(&core->catalogue, drop->owner, drop->name, drop->sequence);
        log_line("dropped %s%s, for %s", drop->name, is_temporary ? " (temporary)" : "",
                 drop->client);
    }
    task_post(&drop->task);
}

static void submit(struct task *task)
{
    struct drop *drop = drop_of(task);
    drop->sequence = catalogue_next_sequence(&drop->core->catalogue);
    pool_submit(drop->core->commit_thread, &drop->job);
}

static bool cancel(struct task *task)
{
    (void)task;
    return false;
}

static enum progress complete(struct task *task, struct frame **reply)
{
    const struct error *error = &drop_of(task)->error;
    task->outcome = error->code;
    *reply = error->code == ERROR_NONE ? reply_done(task->id) : reply_error(task->id, error);
    return PROGRESS_DONE;
}

static void destroy(struct task *task)
{
    free(drop_of(task));
}

static const struct task_ops drop_kind = {REQUEST_DROP, submit, cancel, complete, destroy, NULL};

struct task *drop_create(struct core *core, struct owner_id owner, const char *name,
                         const char *client, struct error *error)
{
    if (!names_check_index(name, error))
        return NULL;
    struct drop *drop = malloc(sizeof *drop);
    if (drop == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *drop = (struct drop){
        .task = {.kind = &drop_kind, .is_irrevocable = true},
        .job.run = settle,
        .core = core,
        .owner = owner,
    };
    snprintf(drop->name, sizeof drop->name, "%s", name);
    snprintf(drop->client, sizeof drop->client, "%s", client);
    return &drop->task;
}
