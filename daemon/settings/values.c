#include "daemon/settings/values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define MOST_SECONDS 1e9

bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number,
                  struct error *error)
{
    static const char units[] = "KMGT";
    char *end;
    errno = 0;
    uint64_t digits = strtoull(text, &end, 10);
    const char *unit = *end != '\0' ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit != NULL ? 10 * (int)(unit - units + 1) : 0;
    if (unit != NULL)
        end += strcmp(end + 1, "iB") == 0 ? 3 : 1;

    if (!isdigit((unsigned char)*text) || *end != '\0')
        return FAIL(error, ERROR_INVALID, "expected a whole number, such as 4096 or 64M");
    if (errno != 0 || digits > most >> shift)
        return FAIL(error, ERROR_INVALID, "the most is %" PRIu64, most);
    if (digits << shift < least)
        return FAIL(error, ERROR_INVALID, "the least is %" PRIu64, least);
    *number = digits << shift;
    return true;
}

bool parse_seconds(const char *text, uint64_t *nanoseconds, struct error *error)
{
    char *end;
    double seconds = strtod(text, &end);
    bool is_plain = text[strspn(text, "0123456789.")] == '\0';
    if (!is_plain || end == text || *end != '\0')
        return FAIL(error, ERROR_INVALID, "expected a number of seconds, such as 30 or 0.5");
    if (seconds > MOST_SECONDS)
        return FAIL(error, ERROR_INVALID, "the most is %.0f, and 0 means never", MOST_SECONDS);
    *nanoseconds = (uint64_t)ceil(seconds * SECOND);
    return true;
}

/* Returns the word's place, or -1. */
static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i] != NULL; i++) {
        if (strcasecmp(text, words[i]) == 0)
            return i;
    }
    return -1;
}

bool parse_switch(const char *text, bool *is_on, struct error *error)
{
    int found = find_word(
        text, (const char *[]){"no", "yes", "false", "true", "off", "on", "0", "1", NULL});
    *is_on = found % 2 == 1;
    return found >= 0 || FAIL(error, ERROR_INVALID, "expected yes or no");
}

bool parse_role(const char *text, enum role *role, struct error *error)
{
    int found = find_word(text, (const char *[]){"none", "query", "admin", NULL});
    if (found < 0)
        return FAIL(error, ERROR_INVALID, "expected none, query or admin");
    *role = (enum role)found;
    return true;
}
