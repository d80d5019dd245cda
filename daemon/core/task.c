#include "daemon/core/task.h"

void mailbox_init(struct mailbox *mailbox, void (*wake)(struct mailbox *mailbox))
{
    *mailbox = (struct mailbox){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .wake = wake};
    list_init(&mailbox->posted);
}

static struct mailbox *mailbox_of(struct parcel *parcel)
{
    return CONTAINER_OF(parcel->tasks.next, struct task, link)->mailbox;
}

void parcel_init(struct parcel *parcel)
{
    list_init(&parcel->tasks);
}

void parcel_add(struct parcel *parcel, struct task *task)
{
    if (!list_empty(&parcel->tasks) && mailbox_of(parcel) != task->mailbox)
        parcel_post(parcel);
    list_append(&parcel->tasks, &task->link);
}

void parcel_post(struct parcel *parcel)
{
    if (list_empty(&parcel->tasks))
        return;
    struct mailbox *mailbox = mailbox_of(parcel);
    pthread_mutex_lock(&mailbox->lock);
    /* Under the lock, because a loop may close as soon as it has collected its last task. */
    if (list_empty(&mailbox->posted))
        mailbox->wake(mailbox);
    list_splice(&mailbox->posted, &parcel->tasks);
    pthread_mutex_unlock(&mailbox->lock);
}

void task_post(struct task *task)
{
    struct parcel parcel;
    parcel_init(&parcel);
    parcel_add(&parcel, task);
    parcel_post(&parcel);
}

void mailbox_collect(struct mailbox *mailbox, struct list *tasks)
{
    pthread_mutex_lock(&mailbox->lock);
    list_splice(tasks, &mailbox->posted);
    pthread_mutex_unlock(&mailbox->lock);
}
