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
