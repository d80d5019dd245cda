/* The INI file of settings, read by inih. */
#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "base/lines.h"
#include "daemon/server/settings/settings.h"

#define SECTION "knnd"
#define NO_BREAK_SPACE "\xc2\xa0"

struct config_reader {
    struct lines lines;
    struct settings *settings;
    struct settings overridden; /* takes the lines that options override, to check them */
    struct error *error;
    unsigned bad_line; /* the line that the error is about, or 0 */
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

/* Refuses what inih would silently misread. */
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
    struct config_reader *reader = context;
    char *line = reader->bad_line == 0 ? lines_next(&reader->lines) : NULL;
    if (line == NULL)
        return NULL;
    cut_comment(line);
    if (is_readable(line, (size_t)size, reader->error))
        return memcpy(buffer, line, strlen(line) + 1);
    reader->bad_line = reader->lines.number;
    return NULL;
}

/* Two settings say where indexes are kept, so an option for either overrides both. */
static bool is_overridden(const struct settings *settings, size_t setting)
{
    if (setting == SETTING(start.data_dir) || setting == SETTING(start.in_memory))
        return settings_origin(settings, SETTING(start.data_dir)) == FROM_OPTION ||
               settings_origin(settings, SETTING(start.in_memory)) == FROM_OPTION;
    return settings_origin(settings, setting) == FROM_OPTION;
}

static bool apply(struct config_reader *reader, const char *section, const char *name,
                  const char *value)
{
    struct error *error = reader->error;
    if (section[0] != '\0' && strcasecmp(section, SECTION) != 0)
        return FAIL(error, ERROR_INVALID, "the only section is [" SECTION "], not [%s]", section);
    const struct option_spec *row = setting_find(name);
    if (row == NULL)
        return FAIL(error, ERROR_INVALID, "there is no setting '%s'", name);

    struct settings *settings = reader->settings;
    if (is_overridden(settings, row->offset))
        settings = &reader->overridden;
    if (row->repeats == 0 && settings_have(settings, row->offset))
        return FAIL(error, ERROR_INVALID, "%s was set on line %d", name,
                    settings_origin(settings, row->offset));
    if (value[0] == '"' || value[0] == '\'')
        return FAIL(error, ERROR_INVALID, "write the value of %s without quotes", name);
    struct option_arg arg = {.spec = row, .text = value, .target = settings};
    if (!option_store(&arg))
        return FAIL(error, ERROR_INVALID, "%s = %s: %s", name, value, arg.problem);
    settings_set_origin(settings, row, (int)reader->lines.number);
    return true;
}

static int on_value(void *context, const char *section, const char *name, const char *value)
{
    struct config_reader *reader = context;
    if (!apply(reader, section, name, value))
        reader->bad_line = reader->lines.number;
    return true;
}

static bool read_file(struct settings *settings, struct error *error)
{
    struct config_reader reader = {
        .settings = settings, .overridden.file = settings->file, .error = error};
    bool ok = lines_open(&reader.lines, settings->file, error);
    int malformed = ok ? ini_parse_stream(next_line, &reader, on_value, &reader) : 0;
    lines_close(&reader.lines);

    if (malformed < 0)
        return error_no_memory(error);
    if (malformed > 0) {
        error_set(error, ERROR_INVALID, "expected NAME = VALUE, [" SECTION "] or a comment");
        reader.bad_line = (unsigned)malformed;
    }
    if (reader.bad_line != 0)
        error_wrap(error, "%s:%u", settings->file, reader.bad_line);
    return ok && reader.bad_line == 0;
}

bool settings_read_file(struct settings *settings, struct error *error)
{
    if (settings->file != NULL && !read_file(settings, error))
        return false;
    if (!settings->start.in_memory || !settings_have(settings, SETTING(start.data_dir)))
        return true;
    error_set(error, ERROR_INVALID, "it stores no index, but data-dir is given too: choose one");
    return settings_blame(settings, SETTING(start.in_memory), error);
}
