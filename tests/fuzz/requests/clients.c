#undef NDEBUG
#include "tests/fuzz/requests/clients.h"

#include <assert.h>
#include <stdlib.h>

#include "daemon/server/protobuf/codec.h"
#include "daemon/server/protobuf/front.h"

/* More than an input has steps. */
#define MAX_SPARED 4096

static uint64_t violations;
static struct owner_id orphaned[MAX_SPARED];
static size_t orphan_count;

static void take_frame(struct peer *peer, struct frame *frame)
{
    struct client *client = CONTAINER_OF(peer, struct client, peer);
    assert(client->is_connected);
    client->is_broken |= frame == NULL;
    if (!client->is_broken) {
        checker_reply(&client->checker, frame);
        client->unsent += frame->size;
    }
    free(frame);
}

/* The checker uses the server's own mapping. */
static bool take_region(const uint8_t name[WIRE_NAME_SIZE], int fd, struct error *error)
{
    (void)fd;
    return name[0] == 0 || FAIL(error, ERROR_UNSUPPORTED, "nobody has that name");
}

void client_close(struct client *client)
{
    if (!client->is_connected)
        return;
    client->is_connected = false;
    if (client->session.is_ending && owner_is_set(client->session.kept)) {
        assert(orphan_count < MAX_SPARED);
        orphaned[orphan_count++] = client->session.kept;
    }
    session_close(&client->session);
    client->unsent = 0;
    session_account(&client->session);
    checker_clear(&client->checker);
}

static void dismiss(struct client *client, const struct error *error)
{
    session_dismiss(&client->session, error);
    client_close(client);
}

/* No reply to a query says how large its index is. */
static void note_points(struct exchange *exchange, struct catalogue *catalogue)
{
    struct owner_id owner;
    if (exchange->request->body_case != KNND__REQUEST__BODY_QUERY ||
        !owner_parse(bytes_from_wire(exchange->request->owner), &owner, &(struct error){0}))
        return;
    struct index *index =
        catalogue_find(catalogue, owner, exchange->request->query->name, &(struct error){0});
    if (index == NULL)
        return;
    const struct tree *tree = index->data.tree;
    exchange->points = tree != NULL && tree->shape.points == tree->rows ? tree->rows : 0;
    index_release(index);
}

void client_send(struct client *client, Knnd__Request__BodyCase which)
{
    struct session *session = &client->session;
    if (!client->is_connected || client->is_broken || session_is_saturated(session))
        return;
    struct error error;
    ProtobufCBinaryData message = generator_write(&client->generator, which);
    bool is_valid = checker_request(&client->checker, message.data, message.len);
    if (is_valid)
        note_points(client->checker.latest, client->generator.catalogue);
    bool was_accepted = protobuf_receive(session, message.data, message.len, &error);
    free(message.data);
    if (client->checker.region == NULL)
        client->checker.region = region_retain(session->region);
    if (was_accepted) {
        assert(is_valid);
        return;
    }
    bool was_read = !session->context->arena.out_of_memory;
    if (was_read && is_valid) {
        assert(client->checker.latest->request->body_case == KNND__REQUEST__BODY_HELLO);
        assert(error.code == ERROR_DENIED || error.code == ERROR_UNSUPPORTED);
    } else {
        assert(error.code == (was_read ? ERROR_PROTOCOL : ERROR_NO_MEMORY));
        violations++;
    }
    dismiss(client, &error);
}

uint64_t clients_take_violations(void)
{
    uint64_t count = violations;
    violations = 0;
    return count;
}

bool clients_take_orphaned(struct owner_id *owner)
{
    if (orphan_count == 0)
        return false;
    *owner = orphaned[--orphan_count];
    return true;
}

void client_connect(struct client *client, struct loop_context *context, struct dice *dice)
{
    *client = (struct client){
        .peer = {take_frame, &client->unsent, "a client", LOCAL_ID, take_region},
        .checker.anonymous = &context->policy.keyring.anonymous,
        .generator = {.dice = dice,
                      .catalogue = &context->core->catalogue,
                      .checker = &client->checker},
        .is_connected = true,
    };
    struct error error;
    session_init(&client->session, context, &client->peer, &protobuf_front);
    if (!admit_connection(&client->session, &error))
        dismiss(client, &error);
    if (!one_in(dice, 64))
        client_send(client, KNND__REQUEST__BODY_HELLO);
    if (one_in(dice, 3))
        client_send(client, KNND__REQUEST__BODY_SHARE);
    if (one_in(dice, 3))
        client_send(client, KNND__REQUEST__BODY_KEEP_ALIVE);
}

void client_poll(struct client *client)
{
    if (client->is_broken)
        client_close(client);
    if (!client->is_stalled)
        client->unsent = 0;
    if (client->is_connected)
        session_advance(&client->session, client->session.context->core->now());
}

void client_reauthorise(struct client *client)
{
    struct error error;
    if (client->is_connected && client->session.role != ROLE_NONE &&
        !session_authorise(&client->session, &error))
        dismiss(client, &error);
}
