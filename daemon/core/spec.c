#include "daemon/core/spec.h"

#include <string.h>

#include "base/text.h"

#define MAX_COLUMN 255
#define MAX_ALL_COLUMNS ((size_t)64 << 10)

bool names_check_index(const char *name, struct error *error)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    size_t length = strspn(name, allowed);
    if (length == 0 || length > MAX_NAME || name[length] != '\0' || name[0] == '.' ||
        name[0] == '-')
        return FAIL(error, ERROR_INVALID,
                    "an index's name is 1 to %d letters, digits, '_', '.' and '-', and starts "
                    "with neither of the last two",
                    MAX_NAME);
    return true;
}

bool names_check_columns(char *const *columns, size_t count, struct error *error)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(columns[i]);
        if (!text_is_plain(columns[i]))
            return FAIL(error, ERROR_INVALID,
                        "the name of column %zu is not UTF-8 text without control characters", i);
        if (length > MAX_COLUMN)
            return FAIL(error, ERROR_LIMIT, "the name of column %zu is longer than %d bytes", i,
                        MAX_COLUMN);
        total += length;
    }
    if (total > MAX_ALL_COLUMNS)
        return FAIL(error, ERROR_LIMIT, "the columns' names together are longer than %zu bytes",
                    MAX_ALL_COLUMNS);
    return true;
}
