/* Reports: the descriptions of indexes and the counters that a call returns. They are copies of the
 * server's messages. */
#include <stdlib.h>

#include "client/lib/client.h"

struct knnd_index {
    Knnd__Index message;
};

struct knnd_report {
    void **indexes;
    size_t index_count;
    Knnd__Statistics *statistics;
};

/* Returns a copy that outlives the reply's arena, or NULL. */
static void *copy_message(const ProtobufCMessage *message)
{
    struct frame *frame = frame_pack(message);
    if (frame == NULL)
        return NULL;
    void *copy = protobuf_c_message_unpack(message->descriptor, NULL, frame->size - FRAME_HEADER,
                                           frame->bytes + FRAME_HEADER);
    free(frame);
    return copy;
}

static bool add_index(knnd_report *report, const Knnd__Index *index)
{
    void **indexes = realloc(report->indexes, (report->index_count + 1) * sizeof *indexes);
    if (indexes == NULL)
        return false;
    report->indexes = indexes;
    indexes[report->index_count] = copy_message(&index->base);
    if (indexes[report->index_count] == NULL)
        return false;
    report->index_count++;
    return true;
}

static Knnd__Reply__BodyCase last_reply_to(Knnd__Request__BodyCase request)
{
    switch (request) {
    case KNND__REQUEST__BODY_INFO:
    case KNND__REQUEST__BODY_UPLOAD_COMMIT:
        return KNND__REPLY__BODY_INDEX;
    case KNND__REQUEST__BODY_STATS:
        return KNND__REPLY__BODY_STATISTICS;
    default:
        return KNND__REPLY__BODY_DONE;
    }
}

bool report_consume(knnd_call *call, struct request *request, const Knnd__Reply *reply)
{
    if (!reply->more && reply->body_case != last_reply_to(request->body))
        return false;
    if (call->report == NULL)
        call->report = calloc(1, sizeof *call->report);
    knnd_report *report = call->report;

    bool kept = report != NULL;
    if (kept && reply->body_case == KNND__REPLY__BODY_INDEX) {
        kept = add_index(report, reply->index);
    } else if (kept && reply->body_case == KNND__REPLY__BODY_STATISTICS && !reply->more) {
        report->statistics = copy_message(&reply->statistics->base);
        kept = report->statistics != NULL;
    }
    if (!kept)
        call_fail_no_memory(call);
    return true;
}

void knnd_report_free(knnd_report *report)
{
    if (report == NULL)
        return;
    for (size_t i = 0; i < report->index_count; i++)
        knnd__index__free_unpacked(report->indexes[i], NULL);
    knnd__statistics__free_unpacked(report->statistics, NULL);
    free(report->indexes);
    free(report);
}

const knnd_index *knnd_report_index(const knnd_report *report, size_t nth)
{
    return nth < report->index_count ? report->indexes[nth] : NULL;
}

const char *knnd_report_counter(const knnd_report *report, size_t nth, uint64_t *value)
{
    if (report->statistics == NULL || nth >= report->statistics->n_counters)
        return NULL;
    *value = report->statistics->counters[nth]->value;
    return report->statistics->counters[nth]->name;
}

const char *knnd_index_name(const knnd_index *index)
{
    return index->message.name;
}

uint64_t knnd_index_generation(const knnd_index *index)
{
    return index->message.generation;
}

knnd_dtype knnd_index_dtype(const knnd_index *index)
{
    return (knnd_dtype)index->message.dtype;
}

knnd_metric knnd_index_metric(const knnd_index *index)
{
    return (knnd_metric)index->message.metric;
}

const double *knnd_index_box(const knnd_index *index)
{
    return index->message.n_box == index->message.dimensions ? index->message.box : NULL;
}

bool knnd_index_labelled(const knnd_index *index)
{
    return index->message.labelled;
}

bool knnd_index_temporary(const knnd_index *index)
{
    return index->message.temporary;
}

uint32_t knnd_index_dimensions(const knnd_index *index)
{
    return index->message.dimensions;
}

uint64_t knnd_index_points(const knnd_index *index)
{
    return index->message.points;
}

uint64_t knnd_index_rows(const knnd_index *index)
{
    return index->message.rows;
}

uint64_t knnd_index_device_bytes(const knnd_index *index)
{
    return index->message.device_bytes;
}

knnd_placement knnd_index_placement(const knnd_index *index)
{
    return (knnd_placement)index->message.placement;
}

uint32_t knnd_index_devices(const knnd_index *index)
{
    return index->message.devices;
}

uint32_t knnd_index_chunks(const knnd_index *index)
{
    return index->message.chunks;
}

bool knnd_index_flat(const knnd_index *index)
{
    return index->message.flat;
}

const char *knnd_index_column(const knnd_index *index, size_t nth)
{
    return nth < index->message.n_columns ? index->message.columns[nth] : NULL;
}

uint32_t knnd_index_gram(const knnd_index *index)
{
    return index->message.gram;
}

uint64_t knnd_index_keywords(const knnd_index *index)
{
    return index->message.keywords;
}

bool knnd_index_ignores_case(const knnd_index *index)
{
    return index->message.ignore_case;
}

const char *knnd_index_coordinate_unit(const knnd_index *index)
{
    const char *unit = index->message.coordinate_unit;
    return unit[0] != '\0' ? unit : NULL;
}

const double *knnd_index_lowest(const knnd_index *index)
{
    return index->message.n_lowest == index->message.dimensions ? index->message.lowest : NULL;
}

const double *knnd_index_highest(const knnd_index *index)
{
    return index->message.n_highest == index->message.dimensions ? index->message.highest : NULL;
}

/* ---- The names of an index's properties ---- */

const char *knnd_dtype_name(knnd_dtype dtype)
{
    static const char *const names[] = {
        "unknown",          [KNND_F32] = "f32",       [KNND_F64] = "f64",
        [KNND_I64] = "i64", [KNND_TOKENS] = "tokens", [KNND_TEXT] = "text",
    };
    return names[(size_t)dtype < sizeof names / sizeof *names ? dtype : 0];
}

const char *knnd_metric_name(knnd_metric metric)
{
    static const char *const names[] = {
        [KNND_EUCLIDEAN] = "euclidean",
        [KNND_MANHATTAN] = "manhattan",
        [KNND_CHEBYSHEV] = "chebyshev",
        [KNND_COSINE] = "cosine",
        [KNND_SPHERE] = "sphere",
        [KNND_MATCH] = "match",
        [KNND_DOT] = "dot",
    };
    return (size_t)metric < sizeof names / sizeof *names ? names[metric] : "unknown";
}

const char *knnd_placement_name(knnd_placement placement)
{
    static const char *const names[] = {
        [KNND_RESIDENT] = "resident",
        [KNND_REPLICATED] = "replicated",
        [KNND_SPLIT] = "split",
        [KNND_STREAMED] = "streamed",
    };
    return (size_t)placement < sizeof names / sizeof *names ? names[placement] : "unknown";
}
