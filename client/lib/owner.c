#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/lib/client.h"

/* Behind a proxy, so many connections may be tried for one that reaches the client's server. */
#define MOST_TRIES 32

/* ---- Names ---- */

static struct temporary *find(const struct owner *owner, const char *name)
{
    LIST_EACH (link, &owner->names) {
        struct temporary *temporary = CONTAINER_OF(link, struct temporary, link);
        if (strcmp(temporary->name, name) == 0)
            return temporary;
    }
    return NULL;
}

struct owner_id owner_of(const struct owner *owner, const char *name)
{
    const struct temporary *temporary = find(owner, name);
    return temporary != NULL ? temporary->owner : (struct owner_id){0};
}

struct temporary *temporary_new(const char *name)
{
    size_t size = strlen(name) + 1;
    struct temporary *temporary = calloc(1, sizeof *temporary + size);
    if (temporary != NULL)
        memcpy(temporary->name, name, size);
    return temporary;
}

void owner_remember(struct owner *owner, struct temporary *temporary)
{
    owner_forget(owner, temporary->name);
    list_append(&owner->names, &temporary->link);
}

void owner_forget(struct owner *owner, const char *name)
{
    struct temporary *temporary = find(owner, name);
    if (temporary != NULL)
        list_remove(&temporary->link);
    free(temporary);
}

/* ---- Forks: a child's copy of a keeper's socket would keep its dead parent's indexes ---- */

static struct {
    pthread_mutex_t lock;
    struct list owners; /* those with a keeper */
    _Atomic unsigned forks;
} process = {PTHREAD_MUTEX_INITIALIZER, {&process.owners, &process.owners}, 0};

static void lock(void)
{
    pthread_mutex_lock(&process.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&process.lock);
}

static void resume_parent(void)
{
    process.forks++;
    unlock();
}

static void resume_child(void)
{
    LIST_EACH (link, &process.owners) {
        knnd_client *keeper = CONTAINER_OF(link, struct owner, in_process)->keeper;
        close(keeper->connection.channel.fd);
        keeper->connection.channel.fd = -1;
        list_remove(link);
    }
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, resume_parent, resume_child);
}

/* ---- The keeper ---- */

void owner_init(struct owner *owner)
{
    *owner = (struct owner){0};
    list_init(&owner->in_process);
    list_init(&owner->names);
}

static void close_keeper(struct owner *owner)
{
    if (owner->keeper == NULL)
        return;
    lock();
    list_remove(&owner->in_process);
    knnd_client_free(owner->keeper);
    owner->keeper = NULL;
    unlock();
}

void owner_clear(struct owner *owner)
{
    close_keeper(owner);
    LIST_EACH (link, &owner->names)
        free(CONTAINER_OF(link, struct temporary, link));
    owner_init(owner);
}

/* A server speaks to a keeper only to hang up. */
static bool is_kept(const knnd_client *client)
{
    const knnd_client *keeper = client->owner.keeper;
    return keeper != NULL && keeper->instance == client->instance && knnd_poll_fd(keeper) >= 0 &&
           poll(&(struct pollfd){.fd = knnd_poll_fd(keeper), .events = POLLIN}, 1, 0) <= 0;
}

/* Connects a new client as the other is, and has it create an owner. */
static knnd_status connect_keeper(knnd_client *keeper, const knnd_client *client)
{
    keeper->timeout = client->timeout;
    keeper->retry.time = client->retry.time;
    const struct connection *model = &client->connection;
    knnd_status status = knnd_connect_with(keeper, model->label, model->options);
    if (status != KNND_OK)
        return status;
    struct owner_id *id = &keeper->owner.id;
    id->is_set = getentropy(id->bytes, sizeof id->bytes) == 0;
    if (!id->is_set) {
        failure_set(&keeper->error, KNND_UNSUPPORTED, "no random bytes: %s", strerror(errno));
        return KNND_UNSUPPORTED;
    }
    status = call_complete(keeper, start_keep_alive(keeper), NULL);
    if (status == KNND_UNSUPPORTED)
        failure_set(&keeper->error, status, "knnd %s has no temporary indexes; upgrade the server",
                    knnd_server_version(client));
    return status;
}

/* Unless it reached another server, or another thread has forked with its socket meanwhile. */
static bool adopt(knnd_client *client, knnd_client *keeper, unsigned forks)
{
    struct owner *owner = &client->owner;
    lock();
    bool suits = keeper->instance == client->instance && forks == process.forks;
    if (suits) {
        owner->id = keeper->owner.id;
        owner->keeper = keeper;
        list_append(&process.owners, &owner->in_process);
    }
    unlock();
    return suits;
}

/* Those that do not suit stay open meanwhile, so that a proxy chooses another server. */
static knnd_status open_keeper(knnd_client *client)
{
    knnd_client *unsuited[MOST_TRIES];
    size_t count = 0;
    knnd_status status = KNND_OK;
    while (status == KNND_OK && client->owner.keeper == NULL && count < MOST_TRIES) {
        unsigned forks = process.forks;
        knnd_client *keeper = knnd_client_new();
        if (keeper == NULL) {
            status = call_complete(client, NULL, NULL);
            break;
        }
        status = connect_keeper(keeper, client);
        client->error = keeper->error;
        if (status != KNND_OK || !adopt(client, keeper, forks))
            unsuited[count++] = keeper;
    }
    while (count > 0)
        knnd_client_free(unsuited[--count]);
    if (status != KNND_OK || client->owner.keeper != NULL)
        return status;
    failure_set(&client->error, KNND_CONNECTION,
                "a temporary index needs a second connection, but none reaches the same server");
    return KNND_CONNECTION;
}

knnd_status owner_open(knnd_client *client)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    /* Only an open connection tells which server the client has now. */
    static const struct call_kind reconnecting = {.size = sizeof(knnd_call),
                                                  .produce = call_succeed};
    client_probe(client);
    knnd_call *call = call_new(client, &reconnecting);
    client_send(client);
    knnd_status status = call_complete(client, call, NULL);
    if (status != KNND_OK || is_kept(client))
        return status;
    close_keeper(&client->owner);
    return open_keeper(client);
}
