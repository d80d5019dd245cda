#include "daemon/engine/residency/chunk_scan.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "daemon/engine/ops/query_sort.h"

/* A survey reads a node's boxes one by one, which takes this many times as long as a walk's read.
 */
#define SURVEY_WEIGHT 4

struct pass {
    struct visitor visitor;
    struct trip *trip;
    cl_uint call;
    bool (*step)(struct trip *visit);
};

/* ---- From device to device ---- */

/* The size of what the batch has gathered in an array, and must take along. */
static size_t baggage(const struct trip *trip, enum array array)
{
    const struct op *op = trip->slot->batch.op;
    size_t queries = trip->slot->batch.used.queries;
    size_t selecting = op == &knn_select_op ? queries : 0;
    switch (array) {
    case OUTBOX:
        return slot_outbox_size(trip->slot, trip->resident->shape.type);
    case HOMES:
        return (op == &knn_op ? queries : selecting) * sizeof(cl_uint);
    case FILLED:
        return (op == &range_list_op ? queries : selecting) * sizeof(cl_uint);
    case SCOPES:
        return selecting * sizeof(struct key_range);
    case SIEVES:
        return selecting * sizeof(struct sieve);
    case CENSUS:
        return selecting * RADIX_BINS * sizeof(cl_uint);
    default:
        return 0;
    }
}

/* With slot_fetch() or slot_send(). */
static bool carry_baggage(const struct trip *trip,
                          bool (*copy)(struct slot *, enum array, size_t, struct error *))
{
    for (enum array array = 0; array < JOURNEY_ARRAYS; array++) {
        size_t size = baggage(trip, array);
        if (size > 0 && !copy(trip->slot, array, size, trip->error))
            return false;
    }
    return true;
}

/* A journey holds one slot at a time, so two that cross cannot wait for each other. */
static bool take_slot(const struct trip *trip, struct slot *slot)
{
    do {
        /* By the calendar, as ThreadSanitizer does not know pthread_mutex_clocklock(). */
        const struct timespec end = clock_time_in(CLOCK_REALTIME, LONGEST_SILENCE);
        trip->journey->taken = pthread_mutex_timedlock(&slot->lock, &end) == 0 ? slot : NULL;
    } while (trip->journey->taken == NULL && trip_heartbeat(trip));
    return trip->journey->taken != NULL;
}

static bool arrive(struct trip *trip)
{
    struct journey *journey = trip->journey;
    const struct stop *stop = &journey->stops[trip->run->current];
    if (!take_slot(trip, stop->slot))
        return false;
    journey->stand_in = slot_borrow(journey->origin, stop->slot);
    trip->resident = depot_map(stop->depot);
    trip->path = stop->path;
    return slot_upload(trip->slot, trip->error) && route_batch(trip);
}

static bool move(struct trip *trip, unsigned to)
{
    if (to == trip->run->current)
        return true;
    if (!carry_baggage(trip, slot_fetch) || !slot_wait(trip->slot, trip->error))
        return false;
    pthread_mutex_unlock(&trip->journey->taken->lock);
    trip->run->current = to;
    return arrive(trip) && carry_baggage(trip, slot_send);
}

bool journey_begin(struct journey *journey, struct trip *trip, struct batch_run *run,
                   struct error *error)
{
    journey->origin = journey->stops[run->current].slot;
    *trip =
        (struct trip){.slot = &journey->stand_in, .run = run, .error = error, .journey = journey};
    return arrive(trip);
}

void journey_end(struct journey *journey, bool ok)
{
    if (journey->taken == NULL)
        return;
    if (!ok)
        clFinish(journey->stand_in.queue);
    journey->origin->batch.ids = journey->stand_in.batch.ids;
    pthread_mutex_unlock(&journey->taken->lock);
}

/* ---- From chunk to chunk ---- */

/* For a kernel whose own arguments follow CALL_ARGUMENTS. */
static bool launch(const struct pass *pass, const struct tool *tool, size_t elements,
                   const struct argument *own)
{
    const cl_mem *arrays = pass->trip->slot->device;
    struct argument all[MAX_ARGUMENTS] = {ARGUMENT(pass->call), ARGUMENT(arrays[HOMES]),
                                          ARGUMENT(arrays[SCOPES]), ARGUMENT(arrays[SIEVES])};
    arguments_append(all, own);
    return trip_launch_search(pass->trip, tool, elements, all);
}

/* Leaves its marks in the host's WANTED. */
static bool survey(const struct pass *pass, const struct depot *depot)
{
    const struct trip *trip = pass->trip;
    cl_uint chunks = depot_chunks(depot), full_chunks = depot_full_chunks(depot);
    size_t size = chunks * sizeof(cl_uint);
    double each = SURVEY_WEIGHT * trip_read_size(trip) * chunks / TILE;
    bool ok = slot_fill(trip->slot, WANTED, 0, size, trip->error);
    for (cl_uint first = 0, count = 0; ok && first < trip->queries; first += count)
        ok = trip_reserve_part(trip, trip->queries - first, each, &count) &&
             launch(pass, &trip->resident->toolkit.survey, count,
                    ARGUMENTS(ARGUMENT(first), ARGUMENT(count), ARGUMENT(chunks),
                              ARGUMENT(full_chunks), ARGUMENT(trip->slot->device[WANTED])));
    return ok && slot_fetch(trip->slot, WANTED, size, trip->error) &&
           slot_wait(trip->slot, trip->error);
}

/* Sets how many queries are now in SUMMONED. */
static bool summon(const struct pass *pass, cl_uint chunk, uint32_t *summoned)
{
    const struct trip *trip = pass->trip;
    struct slot *slot = trip->slot;
    bool ok = slot_fill(slot, TALLY, 0, sizeof(struct tally), trip->error) &&
              launch(pass, &trip->resident->toolkit.summon, trip->queries,
                     ARGUMENTS(ARGUMENT(chunk), ARGUMENT(trip->order),
                               ARGUMENT(slot->device[TALLY]), ARGUMENT(slot->device[SUMMONED]))) &&
              slot_read_tally(slot, trip->error);
    *summoned = ok ? slot_tally(slot)->unfinished : 0;
    return ok;
}

static bool take_step(const struct pass *pass, const struct resident *chunk, uint32_t summoned)
{
    struct trip visit = *pass->trip;
    visit.resident = chunk;
    visit.journey = NULL;
    visit.queries = summoned;
    visit.order = visit.slot->device[SUMMONED];
    visit.visit_clock = &(uint64_t){clock_now()};
    visit.run->chunk_steps++;
    return pass->step(&visit) && trip_yield(&visit);
}

static bool visit(struct visitor *visitor, uint32_t chunk, const struct resident *resident)
{
    const struct pass *pass = CONTAINER_OF(visitor, struct pass, visitor);
    uint32_t summoned;
    bool ok =
        summon(pass, chunk, &summoned) && (summoned == 0 || take_step(pass, resident, summoned));
    if (!ok)
        clFinish(pass->trip->slot->queue); /* the steps that did start still use the berth */
    return ok;
}

static bool visit_with_all(struct visitor *visitor, uint32_t chunk, const struct resident *resident)
{
    (void)chunk;
    const struct pass *pass = CONTAINER_OF(visitor, struct pass, visitor);
    if (take_step(pass, resident, pass->trip->queries))
        return true;
    clFinish(pass->trip->slot->queue);
    return false;
}

static bool keep_waiting(struct visitor *visitor)
{
    return trip_heartbeat(CONTAINER_OF(visitor, struct pass, visitor)->trip);
}

/* Returns whether any of the stop's chunks is wanted. */
static bool choose_chunks(struct pass *pass, const struct stop *stop)
{
    const cl_uint *marks = pass->trip->slot->host[WANTED];
    bool any = false;
    for (uint32_t chunk = stop->first_chunk; chunk < stop->end_chunk; chunk++)
        any |= pass->visitor.wanted[chunk] = marks[chunk] != 0;
    return any;
}

/* Visits the chunks that the host's WANTED marks, starting at the stop that it has reached. */
static bool make_rounds(struct pass *pass)
{
    struct journey *journey = pass->trip->journey;
    bool ok = true;
    for (unsigned i = 0, start = pass->trip->run->current; ok && i < MAX_DEVICES; i++) {
        unsigned next = (start + i) % MAX_DEVICES;
        if (choose_chunks(pass, &journey->stops[next]))
            ok = move(pass->trip, next) && depot_visit(journey->stops[next].depot, &pass->visitor);
    }
    return ok;
}

bool journey_pass(struct trip *trip, enum call call, bool (*step)(struct trip *visit))
{
    struct journey *journey = trip->journey;
    if (journey == NULL)
        return step(trip);
    struct pass pass = {
        .visitor = {.visit = visit, .keep_waiting = keep_waiting, .error = trip->error},
        .trip = trip,
        .call = call,
        .step = step,
    };
    return survey(&pass, journey->stops[trip->run->current].depot) && make_rounds(&pass);
}

bool journey_sweep(struct trip *trip, bool (*step)(struct trip *visit))
{
    if (trip->journey == NULL)
        return step(trip);
    struct pass pass = {
        .visitor = {.visit = visit_with_all, .keep_waiting = keep_waiting, .error = trip->error},
        .trip = trip,
        .step = step,
    };
    memset(trip->slot->host[WANTED], 1, MAX_CHUNKS * sizeof(cl_uint));
    return make_rounds(&pass);
}
