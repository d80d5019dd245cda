/* The names of things. */
#include "client/include/knnd.h"

const char *knnd_version(void)
{
    return KNND_VERSION;
}

const char *knnd_status_text(knnd_status status)
{
    switch (status) {
    case KNND_UNTRUSTED:
        return "the server did not prove who it is";
    case KNND_PENDING:
        return "the call is not done yet";
    case KNND_CONNECTION:
        return "there is no connection to the server";
    case KNND_OK:
        return "success";
    case KNND_PROTOCOL:
        return "the two ends do not understand each other";
    case KNND_INVALID:
        return "an argument or a coordinate is wrong";
    case KNND_NOT_FOUND:
        return "there is no such index or upload";
    case KNND_STALE:
        return "the index was replaced";
    case KNND_LIMIT:
        return "beyond a limit";
    case KNND_NO_MEMORY:
        return "out of memory";
    case KNND_UNSUPPORTED:
        return "the server or its device cannot do that";
    case KNND_DEADLINE:
        return "timed out";
    case KNND_CANCELLED:
        return "cancelled";
    case KNND_DEVICE:
        return "the server's device failed";
    case KNND_BUSY:
        return "the server is busy";
    case KNND_DENIED:
        return "permission denied";
    case KNND_STORAGE:
        return "the server's storage failed";
    }
    return "an error that this library does not know";
}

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
        [KNND_EUCLIDEAN] = "euclidean", [KNND_MANHATTAN] = "manhattan",
        [KNND_CHEBYSHEV] = "chebyshev", [KNND_COSINE] = "cosine",
        [KNND_SPHERE] = "sphere",       [KNND_MATCH] = "match",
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
