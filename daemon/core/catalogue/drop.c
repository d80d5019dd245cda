/* A drop goes straight to the commit thread, which removes the file and then the name. */
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "daemon/core/catalogue/change.h"

struct drop {
    struct task task;
    struct job job;
    struct core *core;
    uint64_t sequence;
    struct owner_id owner;
    char name[MAX_NAME + 1], client[CLIENT_NAME_SIZE];
};

static struct drop *drop_of(struct task *task)
{
    return CONTAINER_OF(task, struct drop, task);
}

static void take_effect(struct job *job)
{
    struct drop *drop = CONTAINER_OF(job, struct drop, job);
    struct core *core = drop->core;
    bool is_temporary = owner_is_set(drop->owner);
    struct error error;
    if (!catalogue_has(&core->catalogue, drop->owner, drop->name, &error)) {
        task_fail(&drop->task, &error);
    } else if (core->store != NULL && !is_temporary &&
               !store_remove(core->store, drop->name, &error)) {
        task_fail(&drop->task, &error);
        log_error("dropping %s for %s: %s", drop->name, drop->client, error.message);
    } else {
        catalogue_drop(&core->catalogue, drop->owner, drop->name, drop->sequence);
        log_line("dropped %s%s, for %s", drop->name, is_temporary ? " (temporary)" : "",
                 drop->client);
        task_reply(&drop->task, NULL, false);
    }
    task_post(&drop->task);
}

static void submit(struct task *task)
{
    struct drop *drop = drop_of(task);
    drop->sequence = catalogue_next_sequence(&drop->core->catalogue);
    pool_submit(drop->core->commit_thread, &drop->job);
}

static void destroy(struct task *task)
{
    free(drop_of(task));
}

static const struct task_ops drop_task_ops = {
    .kind = REQUEST_DROP,
    .submit = submit,
    .destroy = destroy,
};

struct task *drop_create(struct core *core, struct owner_id owner, const char *name,
                         const char *client, struct error *error)
{
    if (!check_index_name(name, error))
        return NULL;
    struct drop *drop = malloc(sizeof *drop);
    if (drop == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *drop = (struct drop){
        .task = {.ops = &drop_task_ops, .is_irrevocable = true},
        .job.run = take_effect,
        .core = core,
        .owner = owner,
    };
    snprintf(drop->name, sizeof drop->name, "%s", name);
    snprintf(drop->client, sizeof drop->client, "%s", client);
    return &drop->task;
}
