#include "daemon/server/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

static const char *const kind_names[REQUEST_KINDS] = {
    [REQUEST_QUERY] = "query", [REQUEST_COMMIT] = "commit", [REQUEST_DROP] = "drop",
    [REQUEST_HELLO] = "hello", [REQUEST_UPLOAD] = "upload", [REQUEST_OTHER] = "other",
};

static const char *const outcome_names[OUTCOMES] = {[ERROR_NONE] = "OK",
                                                    [OUTCOME_ABANDONED] = "ABANDONED",
#define X(name, retry) [ERROR_##name] = #name,
                                                    ERROR_CODES(X)
#undef X
};

/* A refused file leaves the server ready: replicas often refuse the same one, all at once. */
const char *server_why_unready(const struct server_status *status, const struct core *core)
{
    if (monitor_healthy(&core->monitor) == 0)
        return "the device does not answer\n";
    return status->is_serving ? NULL : "starting or stopping\n";
}

/* ---- Prometheus's format ---- */

static void declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP knnd_%s %s\n# TYPE knnd_%s %s\n", name, help, name, type);
}

static void gauge(FILE *out, const char *name, uint64_t value, const char *help)
{
    declare(out, name, "gauge", help);
    fprintf(out, "knnd_%s %" PRIu64 "\n", name, value);
}

/* Ends a sample whose last label is an outcome. */
static void by_outcome(FILE *out, unsigned outcome, uint64_t value)
{
    for (const char *at = outcome_names[outcome]; *at != '\0'; at++)
        fputc(tolower((unsigned char)*at), out);
    fprintf(out, "\"} %" PRIu64 "\n", value);
}

/* Writes a distribution's samples. `kind` is a label, or NULL. */
static void buckets(FILE *out, const char *name, const char *kind,
                    const struct distribution *values, const struct bucket_bounds *bounds)
{
    char first[32] = "", only[32] = "";
    if (kind != NULL) {
        snprintf(first, sizeof first, "kind=\"%s\",", kind);
        snprintf(only, sizeof only, "{kind=\"%s\"}", kind);
    }
    uint64_t count = 0;
    for (size_t i = 0; i < bounds->count; i++) {
        count += values->buckets[i];
        fprintf(out, "knnd_%s_bucket{%sle=\"%g\"} %" PRIu64 "\n", name, first,
                (double)bounds->bounds[i] / bounds->unit, count);
    }
    count += values->buckets[bounds->count];
    fprintf(out, "knnd_%s_bucket{%sle=\"+Inf\"} %" PRIu64 "\n", name, first, count);
    fprintf(out, "knnd_%s_sum%s %.15g\n", name, only, (double)values->sum / bounds->unit);
    fprintf(out, "knnd_%s_count%s %" PRIu64 "\n", name, only, count);
}

static void histogram(FILE *out, const char *name, const struct distribution *values,
                      const struct bucket_bounds *bounds, const char *help)
{
    declare(out, name, "histogram", help);
    buckets(out, name, NULL, values, bounds);
}

/* ---- Metrics ---- */

/* Ends a sample whose last label is a device's name. */
static void by_name(FILE *out, const char *name, uint64_t value)
{
    char plain[512];
    snprintf(plain, sizeof plain, "%s", name);
    text_make_plain(plain);
    for (const char *at = plain; *at != '\0'; at++)
        fprintf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    fprintf(out, "\"} %" PRIu64 "\n", value);
}

static void write_state(FILE *out, const struct core *core, const struct server_status *status)
{
    declare(out, "build_info", "gauge", "The version and the devices.");
    fputs("knnd_build_info{version=\"" KNND_VERSION "\",device=\"", out);
    by_name(out, core->engine->name, 1);

    gauge(out, "ready", server_why_unready(status, core) == NULL, "Whether /readyz succeeds.");
    gauge(out, "start_time_seconds", (uint64_t)status->start_date, "When the daemon started.");
    gauge(out, "last_reload_successful", status->was_reload_good,
          "Whether the latest SIGHUP took effect.");
    int64_t expiry = status->expiry_date;
    if (expiry > 0)
        gauge(out, "tls_certificate_expiry_timestamp_seconds", (uint64_t)expiry,
              "When the certificate in use expires.");
    gauge(out, "connections", core->load.connections, "Open connections.");
    gauge(out, "connections_limit", status->max_connections, "The max-connections setting.");
    gauge(out, "open_uploads", core->load.uploads, "Uploads that have yet to end.");
    gauge(out, "queue_bytes", core->load.queued, "Memory of open requests and unread replies.");
    gauge(out, "queue_limit_bytes", status->max_queue, "The max-queue setting.");
    gauge(out, "region_bytes", core->regions.size, "Memory that is shared with clients.");
    declare(out, "shared_bytes_total", "counter", "Arrays that went through shared memory.");
    fprintf(out, "knnd_shared_bytes_total %" PRIu64 "\n", core->regions.carried);
}

static void write_requests(FILE *out, const struct counters *counters)
{
    gauge(out, "open_requests", counters->open_requests, "Requests that await their reply.");
    declare(out, "requests_total", "counter", "Requests that have ended.");
    for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++) {
        for (unsigned outcome = 0; outcome < OUTCOMES; outcome++) {
            fprintf(out, "knnd_requests_total{kind=\"%s\",outcome=\"", kind_names[kind]);
            by_outcome(out, outcome, counters->outcomes[kind][outcome]);
        }
    }
    declare(out, "connections_dismissed_total", "counter", "Connections that the daemon ended.");
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++) {
        fputs("knnd_connections_dismissed_total{reason=\"", out);
        by_outcome(out, code, counters->dismissals[code]);
    }
    declare(out, "request_duration_seconds", "histogram",
            "From reading a request to making its last reply.");
    for (enum request_kind kind = 0; kind < TASK_KINDS; kind++)
        buckets(out, "request_duration_seconds", kind_names[kind], &counters->request_time[kind],
                &duration_buckets);
}

static void write_batches(FILE *out, const struct counters *counters)
{
    declare(out, "queries_total", "counter", "Query points searched.");
    fprintf(out, "knnd_queries_total %" PRIu64 "\n", counters->batch_queries.sum);
    histogram(out, "batch_wait_seconds", &counters->queue_time, &duration_buckets,
              "How long a request, or a slice of one, waited for a batch.");
    histogram(out, "device_duration_seconds", &counters->device_time, &duration_buckets,
              "How long a batch took, copies included.");
    histogram(out, "batch_queries", &counters->batch_queries, &batch_buckets,
              "Query points in a batch.");
}

static void by_device(FILE *out, const struct core *core, const char *name, const char *type,
                      const uint64_t *values, const char *help)
{
    declare(out, name, type, help);
    EACH_DEVICE (device, engine_devices(core->engine)) {
        fprintf(out, "knnd_%s{device=\"%u\",name=\"", name, device);
        by_name(out, core->engine->devices[device].name, values[device]);
    }
}

static void write_devices(FILE *out, const struct core *core)
{
    uint64_t healthy[MAX_DEVICES] = {0}, queries[MAX_DEVICES] = {0}, streamed[MAX_DEVICES] = {0};
    EACH_DEVICE (device, engine_devices(core->engine)) {
        healthy[device] = (monitor_healthy(&core->monitor) & device_bit(device)) != 0;
        streamed[device] = core->engine->devices[device].streamed;
        for (unsigned slot = 0; slot < ENGINE_SLOTS; slot++)
            queries[device] +=
                core->thread_counters[device * ENGINE_SLOTS + slot].batch_queries.sum;
    }
    by_device(out, core, "device_healthy", "gauge", healthy, "Whether this device answers.");
    by_device(out, core, "device_queries_total", "counter", queries,
              "Query points in the batches that this device began.");
    by_device(out, core, "device_streamed_bytes_total", "counter", streamed,
              "Chunks of indexes copied to this device.");
}

/* A name needs no escapes: see check_index_name(). */
static void of_index(FILE *out, const char *name, const struct index *index, uint64_t value)
{
    fprintf(out, "knnd_%s{index=\"%s\"} %" PRIu64 "\n", name, index->name, value);
}

static void write_points(const struct index *index, void *out)
{
    of_index(out, "index_points", index, dataset_shape(&index->data).points);
}

static void write_device_bytes(const struct index *index, void *out)
{
    of_index(out, "index_device_bytes", index, reservation_on_devices(&index->reservation));
}

static void write_host_bytes(const struct index *index, void *out)
{
    of_index(out, "index_host_bytes", index, index->reservation.host);
}

static void write_indexes(FILE *out, struct catalogue *catalogue)
{
    struct catalogue_stats stats = catalogue_stats(catalogue);
    const struct memory_budget *budget = &stats.budget;
    gauge(out, "indexes", stats.indexes, "Indexes that serve.");
    gauge(out, "temporary_indexes", stats.temporaries, "Of those, the temporary ones.");
    gauge(out, "refused_files", stats.refusals, "Stored indexes that cannot be served.");
    gauge(out, "device_bytes", reservation_on_devices(&budget->taken),
          "Claimed by indexes and uploads.");
    gauge(out, "device_limit_bytes", reservation_on_devices(&budget->limit),
          "The sum of the devices' limits.");
    gauge(out, "host_bytes", budget->taken.host, "Claimed by indexes and uploads.");
    gauge(out, "host_limit_bytes", budget->limit.host, "The host-memory setting.");

    declare(out, "index_points", "gauge", "An index's points.");
    catalogue_each(catalogue, NO_OWNER, write_points, out);
    declare(out, "index_device_bytes", "gauge", "An index's device memory.");
    catalogue_each(catalogue, NO_OWNER, write_device_bytes, out);
    declare(out, "index_host_bytes", "gauge", "An index's host memory.");
    catalogue_each(catalogue, NO_OWNER, write_host_bytes, out);
}

void metrics_write(FILE *out, struct core *core, const struct server_status *status)
{
    struct counters counters;
    core_read_counters(core, &counters);
    write_state(out, core, status);
    write_requests(out, &counters);
    write_batches(out, &counters);
    write_devices(out, core);
    write_indexes(out, &core->catalogue);
}

/* ---- Statistics ---- */

static uint64_t sum(const counter *first, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += first[i];
    return total;
}

static uint64_t sum_errors(const counter by_code[ERROR_CODE_COUNT])
{
    return sum(by_code + ERROR_NONE + 1, ERROR_CODE_COUNT - 1);
}

size_t statistics_read(struct core *core, struct statistic statistics[MAX_STATISTICS])
{
    struct catalogue_stats stats = catalogue_stats(&core->catalogue);
    struct counters counters;
    core_read_counters(core, &counters);
    const struct engine *engine = core->engine;
    uint64_t failures = 0, streamed = 0;
    for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++)
        failures += sum_errors(counters.outcomes[kind]);
    EACH_DEVICE (device, engine_devices(engine))
        streamed += engine->devices[device].streamed;

    const struct statistic all[] = {
        {"uptime_seconds", (core->now() - core->started) / SECOND},
        {"indexes", stats.indexes},
        {"temporary_indexes", stats.temporaries},
        {"refused_files", stats.refusals},
        {"devices", engine->device_count},
        {"healthy_devices", (unsigned)__builtin_popcount(monitor_healthy(&core->monitor))},
        {"device_bytes", reservation_on_devices(&stats.budget.taken)},
        {"device_limit_bytes", reservation_on_devices(&stats.budget.limit)},
        {"host_bytes", stats.budget.taken.host},
        {"host_limit_bytes", stats.budget.limit.host},
        {"connections", core->load.connections},
        {"connections_dismissed", sum_errors(counters.dismissals)},
        {"open_uploads", core->load.uploads},
        {"open_requests", counters.open_requests},
        {"queue_bytes", core->load.queued},
        {"region_bytes", core->regions.size},
        {"shared_bytes", core->regions.carried},
        {"requests", counters.requests},
        {"failed_requests", failures},
        {"queries", counters.batch_queries.sum},
        {"batches", sum(counters.batch_queries.buckets, MAX_BOUNDS + 1)},
        {"batched_requests", counters.batched_requests},
        {"device_microseconds", counters.device_time.sum / MICROSECOND},
        {"streamed_bytes", streamed},
    };
    _Static_assert(sizeof all / sizeof *all <= MAX_STATISTICS, "the caller has room for all");
    memcpy(statistics, all, sizeof all);
    return sizeof all / sizeof *all;
}
