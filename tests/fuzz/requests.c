/* Plays an input as the history of a real service: what its clients send, which of its threads goes
 * next, and what fails. Then checks that every request is answered, and everything given back.
 * The files in requests/ stand in for the world around it. */
#undef NDEBUG
#include <assert.h>
#include <string.h>

#include "daemon/service/metrics.h"
#include "proto/util/clock.h"
#include "tests/fuzz/requests/clients.h"
#include "tests/fuzz/requests/dummy.h"
#include "tests/fuzz/requests/host.h"

int LLVMFuzzerInitialize(void);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define FUEL 300000

/* Making one takes too long to do for each input, so each leaves it at rest for the next. */
static struct service *service;
static struct dummy dummy;
static struct policy policy;
static struct desk desks[DESKS];
static struct client clients[CLIENTS];
static struct dice dice;
static uint64_t now;

/* ---- Threads ---- */

static void attend(void)
{
    for (struct client *client = clients; client < clients + CLIENTS; client++)
        client_attend(client);
    for (struct desk *desk = desks; desk < desks + DESKS; desk++)
        desk_flush(desk);
}

/* The desks, the runners, and the pools. */
#define THREADS (DESKS + 1 + 5)

/* Returns whether it had anything to do. */
static bool give_turn(unsigned thread, unsigned nth_job)
{
    struct pool *pools[] = {service->builders, service->clerk, service->janitor,
                            service->fitter.pool, service->fleet.healths[0].medic};
    if (thread > DESKS)
        return host_run_job(pools[thread - DESKS - 1], nth_job);
    if (thread == DESKS)
        return host_run_batch(service);
    bool has_mail = !list_empty(&desks[thread].mailbox.posted);
    sessions_deliver(&desks[thread]);
    return has_mail;
}

static void take_turns(unsigned rounds)
{
    for (bool was_busy = true; was_busy && rounds > 0; rounds--) {
        was_busy = false;
        attend();
        for (unsigned thread = 0; thread < THREADS; thread++)
            was_busy |= give_turn(thread, 0);
    }
}

/* ---- The operator ---- */

static uint64_t pick_limit(uint64_t ample, uint64_t tight)
{
    return one_in(&dice, 8) ? tight : ample;
}

static void reload(void)
{
    struct limits *limits = &policy.limits;
    policy.keyring.anonymous = roll(&dice, ROLE_ADMIN + 1);
    limits->device_memory = pick_limit(0, 20 << 10);
    limits->host_memory = pick_limit(64 << 20, 30 << 10);
    limits->max_indexes = pick_limit(9, 1);
    limits->max_uploads = pick_limit(9, 2);
    limits->max_client_uploads = pick_limit(9, 1);
    limits->max_connections = pick_limit(CLIENTS, CLIENTS - 1);
    limits->max_queue = pick_limit(64 << 20, 40 << 10);
    limits->max_backlog = pick_limit(16 << 20, 20 << 10);
    limits->max_work = pick_limit(1 << 30, 50);
    limits->max_client_work = pick_limit(1 << 30, 10);

    service_limit(service, limits);
    for (struct desk *desk = desks; desk < desks + DESKS; desk++)
        desk->policy = policy;
    for (struct client *client = clients; client < clients + CLIENTS; client++)
        client_review(client);
}

static void examine(void)
{
    static const struct error outage = {ERROR_DEVICE, "the device has hung"};
    bool has_new_hang;
    bool is_out = fleet_examine(&service->fleet, &has_new_hang) >= CONDITION_HUNG;
    for (struct desk *desk = desks; desk < desks + DESKS; desk++)
        desk->outage = is_out ? &outage : NULL;
    for (struct client *client = clients; client < clients + CLIENTS; client++) {
        if (is_out && client->is_connected)
            session_fail_all(&client->session, &outage);
    }
}

static void scrape(void)
{
    static char page[64 << 10];
    FILE *out = fmemopen(page, sizeof page, "w");
    assert(out != NULL);
    metrics_write(out, service, &(struct vitals){.expiry_date = 1});
    assert(fclose(out) == 0);
}

/* As if its stored file were damaged. */
static void refuse(const char *name)
{
    struct error error;
    if (!catalogue_has(&service->catalogue, name, &error))
        catalogue_refuse(&service->catalogue, name, &(struct error){ERROR_STORAGE, "torn"}, &error);
}

/* ---- The history ---- */

static void load(struct client *client)
{
    client_send(client, KNND__REQUEST__BODY_UPLOAD_BEGIN);
    for (unsigned pieces = PICK(&dice, unsigned, 1, 1, 2, 0); pieces > 0; pieces--)
        client_send(client, KNND__REQUEST__BODY_UPLOAD_PIECE);
    client_send(client, KNND__REQUEST__BODY_UPLOAD_COMMIT);
    take_turns(PICK(&dice, unsigned, 3, 3, 3, 0, 1, 2));
}

static void act(struct client *client)
{
    if (!client->is_connected)
        client_dial(client, &desks[(client - clients) % DESKS], &dice);
    unsigned choice = roll(&dice, 8);
    if (choice < 4)
        client_send(client, KNND__REQUEST__BODY_QUERY);
    else if (choice == 4)
        load(client);
    else
        client_send(client, KNND__REQUEST__BODY_HELLO + roll(&dice, 10));
}

static void make_trouble(struct client *client)
{
    switch (roll(&dice, 12)) {
    case 0:
        client_hang_up(client);
        break;
    case 1:
        client->is_deaf = !client->is_deaf;
        break;
    case 2:
        client->session.is_ending = true;
        break;
    case 3:
        dummy.failures = PICK(&dice, unsigned, 1, 2, 3, 9);
        break;
    case 4:
        host_fail_allocation(roll(&dice, 16));
        break;
    case 5:
        reload();
        break;
    case 6:
        refuse(author_pick_name(&dice));
        break;
    case 7:
        if (one_in(&dice, 16))
            scrape();
        break;
    case 8:
        client_send(client, KNND__REQUEST__BODY_CANCEL);
        break;
    default:
        now += PICK(&dice, uint64_t, MILLISECOND, 300 * MILLISECOND, 6 * SECOND, 61 * SECOND);
        examine();
    }
}

static void step(void)
{
    unsigned choice = roll(&dice, 8);
    if (choice < 4) {
        act(&clients[roll(&dice, CLIENTS)]);
    } else if (choice == 4) {
        make_trouble(&clients[roll(&dice, CLIENTS)]);
    } else if (choice == 5) {
        unsigned thread = roll(&dice, THREADS);
        give_turn(thread, roll(&dice, 4));
    } else {
        take_turns(PICK(&dice, unsigned, 1, 1, 2, 9));
    }
    if (!one_in(&dice, 4))
        attend();
}

static void while_on_device(void)
{
    for (unsigned steps = PICK(&dice, unsigned, 0, 0, 0, 1, 2, 5); steps > 0; steps--)
        step();
}

/* ---- Coming to rest ---- */

static void add_claim(const struct index *index, void *total)
{
    assert(index->references == 1);
    ((struct claim *)total)->devices[0] += index->claim.devices[0];
    ((struct claim *)total)->host += index->claim.host;
}

static void check_ledger(void)
{
    struct claim total = {0};
    struct census census = catalogue_census(&service->catalogue);
    catalogue_each(&service->catalogue, add_claim, &total);
    assert(memcmp(&total, &census.ledger.taken, sizeof total) == 0);
    assert(census.indexes == dummy.holdings && list_empty(&service->catalogue.committed));
}

static void check_counters(void)
{
    const struct load *load = &service->load;
    assert(load->connections == 0 && load->uploads == 0 && load->queued == 0 && load->work == 0);
    const struct outlet *outlet = &service->feed.batcher.outlets[0];
    assert(outlet->bulk_slots == 0 && outlet->bulk_batches == 0);

    uint64_t unaccounted = -clients_violations();
    for (struct desk *desk = desks; desk < desks + DESKS; desk++) {
        assert(desk->mailbox.away == 0 && list_empty(&desk->leases));
        assert(desk->meter->open_requests == 0);
        unaccounted += desk->meter->requests;
        for (enum purpose purpose = 0; purpose < PURPOSES; purpose++) {
            for (unsigned outcome = 0; outcome < OUTCOMES; outcome++)
                unaccounted -= desk->meter->outcomes[purpose][outcome];
        }
    }
    assert(unaccounted == 0);
}

static void finish(void)
{
    for (struct client *client = clients; client < clients + CLIENTS; client++)
        client->is_deaf = false;
    take_turns(UINT_MAX);
    host_fail_allocation(0);
    for (struct client *client = clients; client < clients + CLIENTS; client++) {
        const struct session *session = &client->session;
        assert(!client->is_connected || client->referee.open == 0);
        assert(session->cost == 0 && session->work == 0 && session->promised == 0);
        assert(session->counted.queued == 0 && !session->is_dropping);
        client_hang_up(client);
    }
    take_turns(UINT_MAX);
    check_counters();
    check_ledger();

    catalogue_clear(&service->catalogue);
    take_turns(UINT_MAX);
    struct claim left = catalogue_census(&service->catalogue).ledger.taken;
    assert(claim_on_devices(&left) == 0 && left.host == 0 && dummy.holdings == 0);
    fleet_clear(&service->fleet);
    for (struct desk *desk = desks; desk < desks + DESKS; desk++)
        desk_clear(desk);
}

/* ---- Starting ---- */

static uint64_t read_clock(void)
{
    return now;
}

static void ignore_mail(struct mailbox *mailbox)
{
    (void)mailbox;
}

static void add_token(const char *token, enum role role)
{
    struct keyring *keyring = &policy.keyring;
    assert(credential_init(&keyring->keys[keyring->count].credential, token, &(struct error){0}));
    keyring->keys[keyring->count++].role = role;
}

int LLVMFuzzerInitialize(void)
{
    const struct service_options options = {
        .loops = DESKS, .health = {.timeout = 60 * SECOND, .check_interval = 5 * SECOND}};
    policy.limits = (struct limits){.max_frame = 16 << 20, .slow_request = SECOND};
    add_token(QUERY_TOKEN, ROLE_QUERY);
    add_token(ADMIN_TOKEN, ROLE_ADMIN);
    dummy_init(&dummy, while_on_device);
    service = service_create(&dummy.engine, NULL, read_clock, &options, &(struct error){0});
    assert(service != NULL);
    fleet_clear(&service->fleet);
    return 0;
}

/* Resets whatever could carry one input's history into the next. */
static void start(struct dice choices)
{
    struct engine *engine = &dummy.engine;
    now = SECOND;
    dummy.fuel = FUEL;
    dummy.failures = 0;
    catalogue_init(&service->catalogue, &service->fleet, service->janitor);
    assert(fleet_init(&service->fleet, engine, read_clock, &service->options.health));
    for (unsigned nth = 0; nth < DESKS; nth++)
        desk_init(&desks[nth], service, nth, &policy, ignore_mail);

    dice = choices;
    reload();
    engine->devices[0].gpu = one_in(&dice, 2);
    engine->devices[0].has_f64 = !one_in(&dice, 16);
    engine->rotation = PICK(&dice, enum choice, CHOICE_FREE, CHOICE_NEVER, CHOICE_ALWAYS);
    batcher_init(&service->feed.batcher, &service->fleet, !one_in(&dice, 8),
                 service->options.health.timeout);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    start((struct dice){bytes, size});
    client_dial(&clients[0], &desks[0], &dice);
    load(&clients[0]);
    while (dice.left > 0)
        step();
    finish();
    return 0;
}
