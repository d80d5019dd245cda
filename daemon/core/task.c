#include "daemon/core/task.h"

#include <stdlib.h>

void task_fail(struct task *task, const struct error *error)
{
    task->progress = PROGRESS_DONE;
    task->outcome = error->code;
    free(task->sink.frame);
    task->sink.frame = task->sink.front->encode_error(task->sink.request_id, error);
}

void mailbox_init(struct mailbox *mailbox, void (*wake)(struct mailbox *mailbox))
{
    *mailbox = (struct mailbox){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .wake = wake};
    list_init(&mailbox->posted);
}

static struct mailbox *mailbox_of(struct list *completions)
{
    return CONTAINER_OF(completions->next, struct task, link)->mailbox;
}

void completions_add(struct list *completions, struct task *task)
{
    if (!list_empty(completions) && mailbox_of(completions) != task->mailbox)
        completions_post(completions);
    list_append(completions, &task->link);
}

void completions_post(struct list *completions)
{
    if (list_empty(completions))
        return;
    struct mailbox *mailbox = mailbox_of(completions);
    pthread_mutex_lock(&mailbox->lock);
    /* Under the lock, because a loop may close as soon as it has collected its last task. */
    if (list_empty(&mailbox->posted))
        mailbox->wake(mailbox);
    list_splice(&mailbox->posted, completions);
    pthread_mutex_unlock(&mailbox->lock);
}

void task_post(struct task *task)
{
    struct list completions = EMPTY_LIST(completions);
    completions_add(&completions, task);
    completions_post(&completions);
}

void mailbox_collect(struct mailbox *mailbox, struct list *tasks)
{
    pthread_mutex_lock(&mailbox->lock);
    list_splice(tasks, &mailbox->posted);
    pthread_mutex_unlock(&mailbox->lock);
}
