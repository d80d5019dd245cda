#include "daemon/service/task.h"

void mailbox_init(struct mailbox *mailbox, void (*wake)(struct mailbox *mailbox))
{
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = wake};
    list_init(&mailbox->posted);
}

void task_post(struct task *task)
{
    struct mailbox *mailbox = task->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    /* Under the lock, because a loop may close as soon as it has collected its last task. */
    if (list_empty(&mailbox->posted))
        mailbox->wake(mailbox);
    list_append(&mailbox->posted, &task->link);
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_collect(struct mailbox *mailbox, struct list *tasks)
{
    pthread_mutex_lock(&mailbox->lock);
    list_splice(tasks, &mailbox->posted);
    pthread_mutex_unlock(&mailbox->lock);
}
