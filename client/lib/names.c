/* The names of things. */
#include "client/include/knnd.h"

const char *knnd_version(void)
{
    return KNND_VERSION;
}

const char *knnd_status_text(knnd_status status)
{
    switch (status) {
#define X(name, value, text) \
    case value:              \
        return text;
        KNND_STATUSES(X)
#undef X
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
