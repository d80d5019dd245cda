#include "client/formats/hints.h"

void hints_inherit(struct hints *hints, const struct hints *from)
{
    if (hints->format == NULL)
        hints->format = from->format;
    if (hints->columns == NULL)
        hints->columns = from->columns;
    if (hints->units == NULL)
        hints->units = from->units;
    if (hints->encoding == NULL)
        hints->encoding = from->encoding;
    if (hints->hdu == NULL)
        hints->hdu = from->hdu;
    if (hints->header == HEADER_DETECT)
        hints->header = from->header;
    if (hints->delimiter == '\0')
        hints->delimiter = from->delimiter;
    if (hints->decimal == '\0')
        hints->decimal = from->decimal;
    if (hints->ignored.count == 0)
        hints->ignored = from->ignored;
    hints->no_quotes |= from->no_quotes;
    hints->no_comments |= from->no_comments;
    hints->comments |= from->comments;
    hints->allow_rounding |= from->allow_rounding;
    hints->count_empty_rows |= from->count_empty_rows;
}

bool hints_are_given(const struct hints *hints)
{
    return hints->format != NULL || hints->columns != NULL || hints->hdu != NULL ||
           hints->header != HEADER_DETECT || hints->delimiter != '\0' || hints->decimal != '\0' ||
           hints->ignored.count > 0 || hints->no_quotes || hints->no_comments ||
           hints->count_empty_rows || hints->units != NULL || hints->encoding != NULL ||
           hints->comments || hints->allow_rounding;
}
