/* Plays an input as the history of a real core and server: what its clients send, which of its
 * threads goes next, and what fails. Then checks that every request is answered, and everything
 * given back. The files in requests/ stand in for the world around it. */
#undef NDEBUG
#include <assert.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/server/metrics.h"
#include "tests/fuzz/requests/clients.h"
#include "tests/fuzz/requests/fake_engine.h"
#include "tests/fuzz/requests/fake_host.h"

int LLVMFuzzerInitialize(void);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define WORK_BUDGET 300000
#define TIMEOUT (60 * SECOND)

/* Making a core takes too long to do for each input, so each leaves it at rest for the next.
 * There is one for each number of devices. */
static struct core *cores[FAKE_DEVICES], *core;
static struct fake_engine fakes[FAKE_DEVICES], *fake;
static uint64_t batch_times[FAKE_DEVICES];
static device_set about_to_hang;
static bool is_poisoned;
static struct access_policy policy;
static struct loop_context loops[LOOPS];
static struct client clients[CLIENTS];
static struct dice dice;
static uint64_t now;

/* ---- Threads ---- */

static void poll_loops(void)
{
    for (struct client *client = clients; client < clients + CLIENTS; client++)
        client_poll(client);
    for (struct loop_context *context = loops; context < loops + LOOPS; context++)
        loop_context_flush(context);
}

#define POOLS 3
/* The loops, the pools, and each device's workers, probe and compile queue. */
#define THREADS (LOOPS + POOLS + 3 * FAKE_DEVICES)

/* Returns whether the thread had anything to do. */
static bool give_turn(unsigned thread, unsigned nth_job)
{
    struct pool *pools[POOLS] = {core->builders, core->commit_thread, core->reaper};
    if (thread >= LOOPS + POOLS) {
        unsigned nth = thread - LOOPS - POOLS, device = nth / 3;
        if (device >= fake->engine.device_count)
            return false;
        return nth % 3 == 0   ? host_run_batch(core, device)
               : nth % 3 == 1 ? host_run_job(core->monitor.healths[device].probe_thread, 0)
                              : host_run_job(core->compiler.pools[device], nth_job);
    }
    if (thread >= LOOPS)
        return host_run_job(pools[thread - LOOPS], nth_job);
    bool has_tasks = !list_empty(&loops[thread].mailbox.posted);
    sessions_deliver(&loops[thread]);
    return has_tasks;
}

static void take_turns(unsigned rounds)
{
    for (bool was_busy = true; was_busy && rounds > 0; rounds--) {
        was_busy = false;
        poll_loops();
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
    limits->max_client_queue = pick_limit(16 << 20, 20 << 10);
    limits->max_work = pick_limit(1 << 30, 50);
    limits->max_client_work = pick_limit(1 << 30, 10);

    core_limit(core, limits);
    for (struct loop_context *context = loops; context < loops + LOOPS; context++)
        context->policy = policy;
    for (struct client *client = clients; client < clients + CLIENTS; client++)
        client_reauthorise(client);
}

/* Examines the devices, as the watchdog does. */
static void examine(void)
{
    static const struct error outage = {ERROR_DEVICE, "the device has hung"};
    device_set hung;
    bool is_out = monitor_examine(&core->monitor, &hung) >= HEALTH_HUNG;
    for (struct loop_context *context = loops; context < loops + LOOPS; context++)
        context->outage = is_out ? &outage : NULL;
    for (struct client *client = clients; client < clients + CLIENTS; client++) {
        if (is_out && client->is_connected)
            session_fail_all(&client->session, &outage);
        else if (client->is_connected)
            session_give_up_on(&client->session, hung);
    }
}

static void scrape(void)
{
    static char page[64 << 10];
    FILE *out = fmemopen(page, sizeof page, "w");
    assert(out != NULL);
    metrics_write(out, core, &(struct server_status){.expiry_date = 1});
    assert(fclose(out) == 0);
}

/* Refuses the name, as if its stored file were damaged. */
static void refuse(const char *name)
{
    struct error error;
    if (!catalogue_has(&core->catalogue, NO_OWNER, name, &error))
        catalogue_refuse(&core->catalogue, name, &(struct error){ERROR_STORAGE, "torn"}, &error);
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
        client_connect(client, &loops[(client - clients) % LOOPS], &dice);
    unsigned choice = roll(&dice, 8);
    if (choice < 4)
        client_send(client, one_in(&dice, 6)   ? KNND__REQUEST__BODY_HISTOGRAM
                            : one_in(&dice, 4) ? KNND__REQUEST__BODY_MATCH
                                               : KNND__REQUEST__BODY_QUERY);
    else if (choice == 4)
        load(client);
    else
        client_send(client, one_in(&dice, 12) ? KNND__REQUEST__BODY_KEEP_ALIVE
                                              : KNND__REQUEST__BODY_HELLO + roll(&dice, 12));
}

static void break_device(unsigned device)
{
    if (one_in(&dice, 4))
        about_to_hang |= device_bit(device);
    else
        fake->failures[device] = PICK(&dice, unsigned, 1, 1, 2, 3, 9, UINT_MAX);
}

static void inject_fault(struct client *client)
{
    switch (roll(&dice, 14)) {
    case 0:
        client_close(client);
        break;
    case 1:
        client->is_stalled = !client->is_stalled;
        break;
    case 2:
        client->session.is_ending = true;
        break;
    case 3:
    case 9:
    case 10:
        break_device(roll(&dice, FAKE_DEVICES));
        break;
    case 4:
        host_fail_allocation(roll(&dice, 16));
        break;
    case 5:
        reload();
        break;
    case 6:
        refuse(generator_pick_name(&dice));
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

static void check_memory(void)
{
    const struct reservation *taken = &core->catalogue.stats.budget.taken;
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        assert(taken->devices[device] <= fake->engine.devices[device].total_memory);
}

static void step(void)
{
    unsigned choice = roll(&dice, 8);
    if (choice < 4) {
        act(&clients[roll(&dice, CLIENTS)]);
    } else if (choice == 4) {
        inject_fault(&clients[roll(&dice, CLIENTS)]);
    } else if (choice == 5) {
        unsigned thread = roll(&dice, THREADS);
        give_turn(thread, roll(&dice, 4));
    } else {
        take_turns(PICK(&dice, unsigned, 1, 1, 2, 9));
    }
    if (!one_in(&dice, 4))
        poll_loops();
    check_memory();
}

static void take_steps(unsigned steps)
{
    for (; steps > 0; steps--)
        step();
}

static void await_every_reply(void)
{
    for (bool is_stalled = true; is_stalled;) {
        for (struct client *client = clients; client < clients + CLIENTS; client++)
            client->is_stalled = false;
        take_turns(UINT_MAX);
        is_stalled = false; /* a batch's own steps may have changed that */
        for (struct client *client = clients; client < clients + CLIENTS; client++)
            is_stalled |= client->is_stalled;
    }
    for (struct client *client = clients; client < clients + CLIENTS; client++)
        assert(!client->is_connected || client->checker.open == 0);
}

/* No request may depend on the batch's return, be it an old one or a new one. */
static void hang(void)
{
    now += TIMEOUT;
    examine();
    take_steps(PICK(&dice, unsigned, 0, 2, 5, 20));
    await_every_reply();
}

/* The batch fails, and takes so long that every other device passes a probe first. */
static void poison(unsigned device)
{
    now += SECOND;
    examine();
    EACH_DEVICE (each, engine_devices(core->engine))
        host_run_job(core->monitor.healths[each].probe_thread, 0);
    fake->failures[device] = 1;
}

static void while_on_device(unsigned device)
{
    if (is_poisoned) {
        poison(device);
        return;
    }
    now += batch_times[device];
    if (one_in(&dice, 32))
        break_device(device);
    take_steps(PICK(&dice, unsigned, 0, 0, 0, 1, 2, 5));
    if ((about_to_hang & device_bit(device)) != 0) {
        about_to_hang &= ~device_bit(device);
        hang();
    }
}

/* ---- Coming to rest ---- */

static void add_reservation(const struct index *index, void *total)
{
    assert(index->references == 1);
    for (unsigned device = 0; device < MAX_DEVICES; device++) {
        assert(index->reservation.devices[device] ==
               fake_engine_bytes(index->device_index, device));
        ((struct reservation *)total)->devices[device] += index->reservation.devices[device];
    }
    ((struct reservation *)total)->host += index->reservation.host;
}

/* With every connection closed, only those that a stopping server closed leave an owner behind. */
static void check_owners(void)
{
    struct owner_id orphaned;
    while (clients_take_orphaned(&orphaned))
        catalogue_remove_owner(&core->catalogue, orphaned);
    assert(list_empty(&core->catalogue.owners) && core->catalogue.stats.temporaries == 0);
    take_turns(UINT_MAX);
}

static void check_budget(void)
{
    struct reservation total = {0};
    struct catalogue_stats stats = catalogue_stats(&core->catalogue);
    catalogue_each(&core->catalogue, NO_OWNER, add_reservation, &total);
    assert(memcmp(&total, &stats.budget.taken, sizeof total) == 0);
    assert(stats.indexes == fake->device_indexes && list_empty(&core->catalogue.committed));
}

static void check_counters(void)
{
    const struct core_load *load = &core->load;
    assert(load->connections == 0 && load->uploads == 0 && load->queued == 0 && load->work == 0);
    assert(core->regions.size == 0);
    const struct batcher *batcher = &core->queue.batcher;
    EACH_DEVICE (device, engine_devices(core->engine)) {
        const struct device_queue *queue = &batcher->devices[device];
        assert(queue->bulk_slots == 0 && queue->bulk_batches == 0 && queue->streams == 0);
        assert(batcher->loads[device] == 0 && !health_is_busy(&core->monitor.healths[device]));
    }

    uint64_t unaccounted = -clients_take_violations();
    for (struct loop_context *context = loops; context < loops + LOOPS; context++) {
        assert(context->mailbox.in_flight == 0 && list_empty(&context->searches.index_refs));
        assert(context->counters->open_requests == 0);
        unaccounted += context->counters->requests;
        for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++) {
            for (unsigned outcome = 0; outcome < OUTCOMES; outcome++)
                unaccounted -= context->counters->outcomes[kind][outcome];
        }
    }
    assert(unaccounted == 0);
}

/* A search that fails on every device must end before it wears them out. */
static void check_retries(void)
{
    unsigned before = fake->failed_batches;
    is_poisoned = true;
    client_send(&clients[0], KNND__REQUEST__BODY_QUERY);
    await_every_reply();
    is_poisoned = false;
    assert(fake->failed_batches - before <= 2 * fake->engine.device_count);
}

static void finish(void)
{
    await_every_reply();
    check_retries();
    host_fail_allocation(0);
    for (struct client *client = clients; client < clients + CLIENTS; client++) {
        const struct session *session = &client->session;
        assert(session->cost == 0 && session->streamed == 0);
        assert(session->work == 0 && session->reserved_bytes == 0);
        assert(session->counted.queued == 0 && !session->is_dropping);
        client_close(client);
    }
    take_turns(UINT_MAX);
    check_counters();
    check_owners();
    check_budget();

    catalogue_clear(&core->catalogue);
    take_turns(UINT_MAX);
    struct reservation left = catalogue_stats(&core->catalogue).budget.taken;
    assert(memcmp(&left, &(struct reservation){0}, sizeof left) == 0 && fake->device_indexes == 0);
    monitor_clear(&core->monitor);
    for (struct loop_context *context = loops; context < loops + LOOPS; context++)
        loop_context_clear(context);
}

/* ---- Starting ---- */

static uint64_t read_clock(void)
{
    return now;
}

static void ignore_wake(struct mailbox *mailbox)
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
    const struct core_options options = {
        .loops = LOOPS, .health = {.timeout = TIMEOUT, .check_interval = 5 * SECOND}};
    policy.limits = (struct limits){.max_frame = 16 << 20, .slow_request = SECOND};
    add_token(QUERY_TOKEN, ROLE_QUERY);
    add_token(ADMIN_TOKEN, ROLE_ADMIN);
    for (unsigned nth = 0; nth < FAKE_DEVICES; nth++) {
        fake_engine_init(&fakes[nth], nth + 1, while_on_device);
        cores[nth] = host_create_core(&fakes[nth].engine, read_clock, &options);
        assert(cores[nth] != NULL);
        fakes[nth].monitor = &cores[nth]->monitor;
        monitor_clear(&cores[nth]->monitor);
    }
    return 0;
}

/* The small devices have room for no leaf, or for two or three. */
static void pick_device(unsigned device)
{
    struct device_caps *caps = &fake->engine.devices[device];
    *caps = (struct device_caps){.name = "a \"device\"", .width = 64};
    caps->gpu = one_in(&dice, 2);
    caps->has_f64 = !one_in(&dice, 16);
    caps->rank = one_in(&dice, 4) ? 0 : 1;
    caps->memory = PICK(&dice, uint64_t, 64 << 20, 64 << 20, 64 << 20, 22 << 10, 22 << 10, 22 << 10,
                        30 << 10, 4 << 10);
    caps->total_memory = caps->memory + (1 << 10);
    caps->largest_part = one_in(&dice, 4) ? 16 << 10 : 1 << 20;
    caps->scan_rate = PICK(&dice, double, 1e-4, 1e-4, 2e-4, 1e-3);
    batch_times[device] = PICK(&dice, uint64_t, 0, 20 * MICROSECOND, MILLISECOND, 80 * MILLISECOND);
}

/* Resets whatever could carry one input's history into the next. */
static void start(struct dice choices)
{
    dice = choices;
    unsigned devices = PICK(&dice, unsigned, 1, 2, 2, 3);
    core = cores[devices - 1];
    fake = &fakes[devices - 1];
    for (unsigned device = 0; device < devices; device++)
        pick_device(device);
    fake->engine.shape_choice.rotation =
        PICK(&dice, enum tristate, TRISTATE_AUTO, TRISTATE_NEVER, TRISTATE_ALWAYS);
    fake->engine.shape_choice.flatness = one_in(&dice, 4) ? TRISTATE_ALWAYS : TRISTATE_AUTO;
    fake->budget = WORK_BUDGET;
    fake->failed_batches = 0;
    memset(fake->failures, 0, sizeof fake->failures);
    about_to_hang = 0;
    now = SECOND;

    memset(core->thread_counters, 0,
           (core_worker_count(core) + LOOPS) * sizeof *core->thread_counters);
    assert(monitor_init(&core->monitor, core->engine, read_clock, &core->options.health));
    catalogue_init(&core->catalogue, &core->monitor, core->reaper);
    batcher_init(&core->queue.batcher, &core->monitor, !one_in(&dice, 8));
    for (unsigned nth = 0; nth < LOOPS; nth++)
        loop_context_init(&loops[nth], core, nth, &policy, ignore_wake);
    reload();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    start((struct dice){bytes, size});
    client_connect(&clients[0], &loops[0], &dice);
    load(&clients[0]);
    while (dice.left > 0)
        step();
    finish();
    return 0;
}
