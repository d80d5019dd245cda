#include "client/formats/console.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define REDRAW_TIME (100 * MILLISECOND)
#define ERASE_LINE "\r\033[K"
#define BAR_WIDTH 24

static atomic_bool progress_shown;

static struct {
    FILE *stream;
    char *text;
    size_t size;
} held;

void say(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_make_plain(text);
    progress_clear();
    fprintf(held.stream ? held.stream : stderr, "%s: %s\n", program_invocation_short_name, text);
}

void console_hold(void)
{
    held.stream = must(open_memstream(&held.text, &held.size));
}

void console_release(void)
{
    fclose(held.stream);
    held.stream = NULL;
    progress_clear();
    fputs(must(held.text), stderr);
    free(held.text);
}

void progress_show(double fraction, const char *format, ...)
{
    static uint64_t drawn;
    uint64_t now = clock_now();
    if (now - drawn < REDRAW_TIME && progress_shown)
        return;
    if (!isatty(STDERR_FILENO))
        return;
    drawn = now;
    progress_shown = true;

    char text[48];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (isnan(fraction)) {
        fprintf(stderr, ERASE_LINE "%s", text);
        return;
    }
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < fraction * BAR_WIDTH ? '#' : '.';
    fprintf(stderr, ERASE_LINE "[%s] %3.0f%% %s", bar, 100 * fraction, text);
}

void progress_clear(void)
{
    if (atomic_exchange(&progress_shown, false))
        fputs(ERASE_LINE, stderr);
}

void out_of_memory(void)
{
    progress_clear();
    fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
    exit(EXIT_FAILURE);
}

void *must(void *allocation)
{
    if (allocation == NULL)
        out_of_memory();
    return allocation;
}

void *allocate(size_t count, size_t size)
{
    return must(calloc(count > 0 ? count : 1, size > 0 ? size : 1));
}
