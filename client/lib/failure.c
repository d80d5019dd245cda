#include "client/lib/failure.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void failure_set(struct failure *failure, knnd_status status, const char *format, ...)
{
    struct failure latest = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(latest.text, sizeof latest.text, format, arguments);
    va_end(arguments);
    text_make_plain(latest.text);
    *failure = latest;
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
