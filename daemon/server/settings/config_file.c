#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "base/lines.h"
#include "daemon/server/settings/settings.h"

#define SECTION "knnd"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reading {
    struct lines lines;
    struct settings *settings;
    struct settings overridden;
    struct error *error;
    unsigned bad_line; /* the one that the error is about, or 0 */
};

/* inih knows only ';' after a value, and would make a '#' part of a path. */
static void cut_comment(char *line)
{
    char *at = line;
    while (*at != '\0' && !(strchr("#;", *at) != NULL && (at == line || isblank((uint8_t)at[-1]))))
        at++;
    while (at > line && isblank((uint8_t)at[-1]))
        at--;
    *at = '\0';
}

/* Refuses what inih would misread without a word. */
static bool is_readable(const char *line, size_t room, struct error *error)
{
    const char *bracket = line[0] == '[' ? strchr(line, ']') : NULL;
    if (bracket != NULL && bracket[1] != '\0')
        return FAIL(error, ERROR_INVALID, "a section's name needs a line of its own");
    if (strstr(line, NO_BREAK_SPACE) != NULL)
        return FAIL(error, ERROR_INVALID, "the line has a no-break space: type a plain one");
    return strlen(line) < room ||
           FAIL(error, ERROR_INVALID, "the line is longer than %zu bytes", room - 1);
}

/* Feeds inih, which would take an indented line for more of the last value. */
static char *next_line(char *buffer, int size, void *context)
{
    struct reading *reading = context;
    char *line = reading->bad_line == 0 ? lines_next(&reading->lines) : NULL;
    if (line == NULL)
        return NULL;
    cut_comment(line);
    if (is_readable(line, (size_t)size, reading->error))
        return memcpy(buffer, line, strlen(line) + 1);
    reading->bad_line = reading->lines.number;
    return NULL;
}

/* Two settings say where indexes are kept, so an option for either overrides both. */
static bool is_overridden(const struct settings *settings, enum setting setting)
{
    const int *origins = settings->origins;
    if (setting == SETTING_DATA_DIR || setting == SETTING_IN_MEMORY)
        return origins[SETTING_DATA_DIR] == FROM_OPTION ||
               origins[SETTING_IN_MEMORY] == FROM_OPTION;
    return origins[setting] == FROM_OPTION;
}

static bool apply(struct reading *reading, const char *section, const char *name, const char *value)
{
    struct error *error = reading->error;
    if (section[0] != '\0' && strcasecmp(section, SECTION) != 0)
        return FAIL(error, ERROR_INVALID, "the only section is [" SECTION "], not [%s]", section);
    enum setting setting = 0;
    while (setting < SETTING_COUNT && strcasecmp(setting_name(setting), name) != 0)
        setting++;
    if (setting == SETTING_COUNT)
        return FAIL(error, ERROR_INVALID, "there is no setting '%s'", name);

    struct settings *settings = reading->settings;
    if (is_overridden(settings, setting))
        settings = &reading->overridden;
    if (setting != SETTING_LISTEN && settings_have(settings, setting))
        return FAIL(error, ERROR_INVALID, "%s was set on line %d", name,
                    settings->origins[setting]);
    if (value[0] == '"' || value[0] == '\'')
        return FAIL(error, ERROR_INVALID, "write the value of %s without quotes", name);
    if (settings_set(settings, setting, value, (int)reading->lines.number, error))
        return true;
    error_wrap(error, "%s = %s", name, value);
    return false;
}

static int on_value(void *context, const char *section, const char *name, const char *value)
{
    struct reading *reading = context;
    if (!apply(reading, section, name, value))
        reading->bad_line = reading->lines.number;
    return true;
}

static bool read_file(struct settings *settings, struct error *error)
{
    struct reading reading = {
        .settings = settings, .overridden.file = settings->file, .error = error};
    bool ok = lines_open(&reading.lines, settings->file, error);
    int malformed = ok ? ini_parse_stream(next_line, &reading, on_value, &reading) : 0;
    lines_close(&reading.lines);

    if (malformed < 0)
        return error_no_memory(error);
    if (malformed > 0) {
        error_set(error, ERROR_INVALID, "expected NAME = VALUE, [" SECTION "] or a comment");
        reading.bad_line = (unsigned)malformed;
    }
    if (reading.bad_line != 0)
        error_wrap(error, "%s:%u", settings->file, reading.bad_line);
    return ok && reading.bad_line == 0;
}

bool settings_read_file(struct settings *settings, struct error *error)
{
    if (settings->file != NULL && !read_file(settings, error))
        return false;
    if (!settings->start.in_memory || !settings_have(settings, SETTING_DATA_DIR))
        return true;
    error_set(error, ERROR_INVALID, "it stores no index, but data-dir is given too: choose one");
    return settings_blame(settings, SETTING_IN_MEMORY, error);
}
