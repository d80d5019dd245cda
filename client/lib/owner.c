/* A client's temporary indexes.
 *
 * They belong to an owner, which the server keeps for as long as a second, keep-alive connection
 * lasts. That connection carries no calls, so no failure of a call can end it. The client remembers
 * which names are temporary: if their owner is lost, they must fail, and not lead to public indexes
 * of the same names. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/lib/client.h"

/* How many connections to try, behind a proxy, for one that reaches the client's server. */
#define MAX_TRIES 32

/* ---- Names ---- */

static struct temporary_name *find(const struct owner *owner, const char *name)
{
    LIST_EACH (link, &owner->names) {
        struct temporary_name *temporary = CONTAINER_OF(link, struct temporary_name, link);
        if (strcmp(temporary->name, name) == 0)
            return temporary;
    }
    return NULL;
}

struct owner_key owner_of(const struct owner *owner, const char *name)
{
    const struct temporary_name *temporary = find(owner, name);
    return temporary != NULL ? temporary->owner : (struct owner_key){0};
}

struct temporary_name *temporary_name_new(const char *name)
{
    size_t size = strlen(name) + 1;
    struct temporary_name *temporary = calloc(1, sizeof *temporary + size);
    if (temporary != NULL)
        memcpy(temporary->name, name, size);
    return temporary;
}

void owner_remember(struct owner *owner, struct temporary_name *temporary)
{
    owner_forget(owner, temporary->name);
    list_append(&owner->names, &temporary->link);
}

void owner_forget(struct owner *owner, const char *name)
{
    struct temporary_name *temporary = find(owner, name);
    if (temporary != NULL)
        list_remove(&temporary->link);
    free(temporary);
}

/* ---- Forks: a child's copy of a keep-alive socket would keep its dead parent's indexes ---- */

static struct {
    pthread_mutex_t lock;
    struct list owners; /* those with a keep-alive connection */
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
        knnd_client *keep_alive = CONTAINER_OF(link, struct owner, in_process)->keep_alive;
        close(keep_alive->connection.channel.fd);
        keep_alive->connection.channel.fd = -1;
        list_remove(link);
    }
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, resume_parent, resume_child);
}

/* ---- The keep-alive connection ---- */

void owner_init(struct owner *owner)
{
    *owner = (struct owner){0};
    list_init(&owner->in_process);
    list_init(&owner->names);
}

static void close_keep_alive(struct owner *owner)
{
    if (owner->keep_alive == NULL)
        return;
    lock();
    list_remove(&owner->in_process);
    knnd_client_free(owner->keep_alive);
    owner->keep_alive = NULL;
    unlock();
}

void owner_clear(struct owner *owner)
{
    close_keep_alive(owner);
    LIST_EACH (link, &owner->names)
        free(CONTAINER_OF(link, struct temporary_name, link));
    owner_init(owner);
}

static bool has_same_server(const knnd_client *a, const knnd_client *b)
{
    return a->connection.server.instance == b->connection.server.instance;
}

/* A server writes to a keep-alive connection only to hang up, so any input means that it is lost.
 */
static bool is_kept_alive(const knnd_client *client)
{
    const knnd_client *keep_alive = client->owner.keep_alive;
    return keep_alive != NULL && has_same_server(keep_alive, client) &&
           knnd_poll_fd(keep_alive) >= 0 &&
           poll(&(struct pollfd){.fd = knnd_poll_fd(keep_alive), .events = POLLIN}, 1, 0) <= 0;
}

/* Connects `keep_alive` with the client's settings, and has it create an owner. */
static knnd_status connect_keep_alive(knnd_client *keep_alive, const knnd_client *client)
{
    keep_alive->timeout = client->timeout;
    keep_alive->retry.time = client->retry.time;
    const struct client_conn *model = &client->connection;
    knnd_status status = knnd_connect_with(keep_alive, model->address_text, model->options);
    if (status != KNND_OK)
        return status;
    struct owner_key *id = &keep_alive->owner.id;
    id->is_set = getentropy(id->bytes, sizeof id->bytes) == 0;
    if (!id->is_set) {
        failure_set(&keep_alive->error, KNND_UNSUPPORTED, "no random bytes: %s", strerror(errno));
        return KNND_UNSUPPORTED;
    }
    status = call_complete(keep_alive, start_keep_alive(keep_alive), NULL);
    if (status == KNND_UNSUPPORTED)
        failure_set(&keep_alive->error, status,
                    "knnd %s has no temporary indexes; upgrade the server",
                    knnd_server_version(client));
    return status;
}

/* Gives the client this keep-alive connection, unless it reached another server, or another thread
 * has forked since `forks` was read and so copied its socket. */
static bool adopt(knnd_client *client, knnd_client *keep_alive, unsigned forks)
{
    struct owner *owner = &client->owner;
    lock();
    bool is_valid = has_same_server(keep_alive, client) && forks == process.forks;
    if (is_valid) {
        owner->id = keep_alive->owner.id;
        owner->keep_alive = keep_alive;
        list_append(&process.owners, &owner->in_process);
    }
    unlock();
    return is_valid;
}

/* Rejected connections stay open until the end, so that a proxy chooses another server. */
static knnd_status open_keep_alive(knnd_client *client)
{
    knnd_client *rejected[MAX_TRIES];
    size_t count = 0;
    knnd_status status = KNND_OK;
    while (status == KNND_OK && client->owner.keep_alive == NULL && count < MAX_TRIES) {
        unsigned forks = process.forks;
        knnd_client *keep_alive = knnd_client_new();
        if (keep_alive == NULL) {
            status = client_no_memory(client);
            break;
        }
        status = connect_keep_alive(keep_alive, client);
        client->error = keep_alive->error;
        if (status != KNND_OK || !adopt(client, keep_alive, forks))
            rejected[count++] = keep_alive;
    }
    while (count > 0)
        knnd_client_free(rejected[--count]);
    if (status != KNND_OK || client->owner.keep_alive != NULL)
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
    knnd_status status = client_connect(client);
    if (status != KNND_OK || is_kept_alive(client))
        return status;
    close_keep_alive(&client->owner);
    return open_keep_alive(client);
}
