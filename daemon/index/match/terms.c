#include "daemon/index/match/terms.h"

#include <stdlib.h>
#include <string.h>

/* No UTF-8 has this byte. With it around a line, the characters at the ends are in as many n-grams
 * as the others. */
#define MARGIN 0xff

void cutter_init(struct cutter *cutter, uint32_t gram, struct string line)
{
    cutter->gram = gram;
    if (gram > 0) {
        size_t margin = gram - 1, size = line.size + 2 * margin;
        memset(cutter->padded, MARGIN, size);
        memcpy(cutter->padded + margin, line.bytes, line.size);
        line = (struct string){cutter->padded, size};
    }
    cutter->next = line.bytes;
    cutter->end = line.bytes + line.size;
}

static bool is_blank(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool next_token(struct cutter *cutter, struct string *term)
{
    while (cutter->next < cutter->end && is_blank(*cutter->next))
        cutter->next++;
    const char *first = cutter->next;
    while (cutter->next < cutter->end && !is_blank(*cutter->next))
        cutter->next++;
    *term = (struct string){first, (size_t)(cutter->next - first)};
    return term->size > 0;
}

static const char *after_character(const char *at, const char *end)
{
    do
        at++;
    while (at < end && !starts_character(*at));
    return at;
}

static bool next_gram(struct cutter *cutter, struct string *term)
{
    const char *end = cutter->next;
    for (uint32_t i = 0; i < cutter->gram; i++) {
        if (end == cutter->end)
            return false;
        end = after_character(end, cutter->end);
    }
    *term = (struct string){cutter->next, (size_t)(end - cutter->next)};
    cutter->next = after_character(cutter->next, cutter->end);
    return true;
}

bool cutter_next(struct cutter *cutter, struct string *term)
{
    return cutter->gram > 0 ? next_gram(cutter, term) : next_token(cutter, term);
}

size_t terms_count(uint32_t gram, struct string line)
{
    struct cutter cutter;
    cutter_init(&cutter, gram, line);
    size_t count = 0;
    for (struct string term; cutter_next(&cutter, &term);)
        count++;
    return count;
}

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

void terms_to_values(int64_t *numbers, size_t count)
{
    qsort(numbers, count, sizeof *numbers, compare);
    int64_t previous = -1;
    for (uint64_t i = 0, occurrence = 0; i < count; i++) {
        occurrence = numbers[i] == previous ? occurrence + 1 : 0;
        previous = numbers[i];
        numbers[i] = (int64_t)(occurrence << 32 | (uint64_t)previous);
    }
}
