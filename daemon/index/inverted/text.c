/* Most text is normal already, and utf8proc takes many times as long as a copy to find that out. So
 * this makes the quick check of Unicode's annex 15, and gives utf8proc only the clusters that fail
 * it. A cluster is a character with the marks after it, and its form depends on no other's. */
#include "daemon/index/inverted/text.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define CODE_POINTS 0x110000
/* The most parts of one character, decomposed and folded. */
#define MAX_PARTS 4
/* As in the annex's stream-safe format. Ordering them takes quadratic time. */
#define MAX_MARKS 30
#define MAX_CLUSTER_PARTS ((size_t)(MAX_MARKS + 1) * MAX_PARTS)

/* ---- Clusters ---- */

/* Decomposed, and in canonical order. */
struct cluster {
    size_t count;
    utf8proc_int32_t parts[MAX_CLUSTER_PARTS + 1]; /* utf8proc_reencode() adds a NUL */
    utf8proc_propval_t classes[MAX_CLUSTER_PARTS];
};

/* Returns how many parts the character has. */
static size_t decompose(int32_t code, utf8proc_option_t options, utf8proc_int32_t parts[MAX_PARTS])
{
    utf8proc_ssize_t count =
        utf8proc_decompose_char(code, parts, MAX_PARTS, options | UTF8PROC_DECOMPOSE, NULL);
    if (count >= 1 && count <= MAX_PARTS)
        return (size_t)count;
    parts[0] = code;
    return 1;
}

/* This orders the marks itself, as utf8proc_decompose() looks up two classes for each comparison.
 */
static void append(struct cluster *cluster, int32_t code, utf8proc_option_t options)
{
    utf8proc_int32_t parts[MAX_PARTS];
    size_t count = decompose(code, options, parts);
    for (size_t i = 0; i < count && cluster->count < MAX_CLUSTER_PARTS; i++) {
        utf8proc_propval_t rank = utf8proc_get_property(parts[i])->combining_class;
        size_t at = cluster->count++;
        for (; rank != 0 && at > 0 && cluster->classes[at - 1] > rank; at--) {
            cluster->parts[at] = cluster->parts[at - 1];
            cluster->classes[at] = cluster->classes[at - 1];
        }
        cluster->parts[at] = parts[i];
        cluster->classes[at] = rank;
    }
}

/* Normalises a valid cluster. The result lies in `room`. */
static struct string normal_form(struct string text, bool fold_case, struct cluster room[2])
{
    struct cluster *spelt = &room[0], *folded = &room[1], *result = fold_case ? folded : spelt;
    spelt->count = folded->count = 0;
    for (const char *at = text.bytes, *end = at + text.size; at < end;) {
        utf8proc_int32_t code;
        at += utf8proc_iterate((const utf8proc_uint8_t *)at, end - at, &code);
        append(spelt, code, 0);
    }
    /* The marks must be in order first, as folding makes a letter of the Greek iota subscript. */
    for (size_t i = 0; fold_case && i < spelt->count; i++)
        append(folded, spelt->parts[i], UTF8PROC_CASEFOLD);
    utf8proc_ssize_t size = utf8proc_reencode(result->parts, (utf8proc_ssize_t)result->count,
                                              UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    return (struct string){(const char *)result->parts, (size_t)size};
}

/* ---- The quick check's table, which utf8proc does not have ---- */

enum {
    COMBINES = 1,   /* it may merge with, or move among, the characters before it */
    DECOMPOSES = 2, /* in NFD */
    CHANGES = 4,    /* in NFC */
    FOLDS = 8,
};

/* The properties of ASCII are zero: copy() folds it. */
static struct properties {
    uint8_t combining_class, flags;
} properties[CODE_POINTS];

static bool changes(int32_t code, bool fold_case)
{
    char bytes[4];
    struct cluster room[2];
    struct string text = {bytes, (size_t)utf8proc_encode_char(code, (utf8proc_uint8_t *)bytes)};
    struct string normal = normal_form(text, fold_case, room);
    return normal.size != text.size || memcmp(normal.bytes, bytes, text.size) != 0;
}

static void describe(int32_t code)
{
    const utf8proc_property_t *known = utf8proc_get_property(code);
    if (known->category == UTF8PROC_CATEGORY_CN)
        return;
    utf8proc_int32_t parts[MAX_PARTS];
    if (known->combining_class != 0) /* most of the table's pages are never written */
        properties[code].combining_class = (uint8_t)known->combining_class;
    if (decompose(code, UTF8PROC_CASEFOLD, parts) == 1 && parts[0] == code)
        return;
    size_t count = decompose(code, 0, parts);
    bool is_changed = changes(code, false);
    properties[code].flags |=
        (parts[0] != code) * DECOMPOSES | is_changed * CHANGES | changes(code, true) * FOLDS;
    for (size_t i = 1; !is_changed && i < count; i++)
        properties[parts[i]].flags |= COMBINES;
}

static bool is_mark(struct properties of)
{
    return of.combining_class != 0 || (of.flags & COMBINES) != 0;
}

/* A character whose first part is a mark counts as one too. */
static void describe_all(void)
{
    for (int32_t code = 0x80; code < CODE_POINTS; code++)
        describe(code);
    for (int32_t code = 0x80; code < CODE_POINTS; code++) {
        if ((properties[code].flags & DECOMPOSES) == 0)
            continue;
        utf8proc_int32_t parts[MAX_PARTS];
        decompose(code, 0, parts);
        if (is_mark(properties[parts[0]]))
            properties[code].flags |= COMBINES;
    }
}

/* ---- Normalising a text ---- */

struct normal_writer {
    bool fold_case;
    const char *pending; /* the first byte of the text that is not yet written */
    char *to;
};

/* Writes the text up to `end` as it is, but for the case of ASCII. */
static void copy(struct normal_writer *writer, const char *end)
{
    size_t size = (size_t)(end - writer->pending);
    char *to = memcpy(writer->to, writer->pending, size);
    for (size_t i = 0, folded = writer->fold_case ? size : 0; i < folded; i++)
        to[i] = (char)(to[i] >= 'A' && to[i] <= 'Z' ? to[i] + ('a' - 'A') : to[i]);
    writer->pending = end;
    writer->to += size;
}

static void rewrite(struct normal_writer *writer, const char *start, const char *end, size_t marks)
{
    if (marks > MAX_MARKS)
        return;
    struct cluster room[2];
    struct string cluster = {start, (size_t)(end - start)};
    struct string normal = normal_form(cluster, writer->fold_case, room);
    if (normal.size > MAX_GROWTH * cluster.size) /* only in some later Unicode */
        return;
    copy(writer, start);
    writer->to = mempcpy(writer->to, normal.bytes, normal.size);
    writer->pending = end;
}

static bool rewrite_clusters(struct normal_writer *writer, const char *end)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, describe_all);

    unsigned suspect_flags = COMBINES | CHANGES | writer->fold_case * FOLDS, last_class = 0;
    const char *start = writer->pending;
    size_t marks = 0;
    bool is_normal = true;
    for (const char *at = start; at < end;) {
        utf8proc_int32_t code = (unsigned char)*at;
        utf8proc_ssize_t length =
            code < 0x80 ? 1 : utf8proc_iterate((const utf8proc_uint8_t *)at, end - at, &code);
        if (length < 0)
            return false;
        struct properties of = properties[code];
        if (is_mark(of)) {
            marks++;
            is_normal &= of.combining_class >= last_class;
        } else {
            if (!is_normal)
                rewrite(writer, start, at, marks);
            start = at;
            marks = 0;
            is_normal = true;
        }
        is_normal &= (of.flags & suspect_flags) == 0;
        last_class = of.combining_class;
        at += length;
    }
    if (!is_normal)
        rewrite(writer, start, end, marks);
    return true;
}

static bool is_ascii(struct string text)
{
    unsigned char bits = 0;
    for (size_t i = 0; i < text.size; i++)
        bits |= (unsigned char)text.bytes[i];
    return bits < 0x80;
}

bool normalise(struct string text, bool fold_case, char *normal, size_t *size)
{
    struct normal_writer writer = {.fold_case = fold_case, .pending = text.bytes};
    writer.to = normal;
    if (!is_ascii(text) && !rewrite_clusters(&writer, text.bytes + text.size))
        return false;
    copy(&writer, text.bytes + text.size);
    *size = (size_t)(writer.to - normal);
    return true;
}

/* ---- Terms ---- */

/* No UTF-8 has this byte. With it around a line, the characters at the ends are in as many n-grams
 * as the others. */
#define PADDING 0xff

void term_iterator_init(struct term_iterator *iterator, uint32_t gram, struct string line)
{
    iterator->gram = gram;
    if (gram > 0) {
        size_t padding = gram - 1, size = line.size + 2 * padding;
        memset(iterator->padded, PADDING, size);
        memcpy(iterator->padded + padding, line.bytes, line.size);
        line = (struct string){iterator->padded, size};
    }
    iterator->next = line.bytes;
    iterator->end = line.bytes + line.size;
}

static bool is_blank(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool next_token(struct term_iterator *iterator, struct string *term)
{
    while (iterator->next < iterator->end && is_blank(*iterator->next))
        iterator->next++;
    const char *first = iterator->next;
    while (iterator->next < iterator->end && !is_blank(*iterator->next))
        iterator->next++;
    *term = (struct string){first, (size_t)(iterator->next - first)};
    return term->size > 0;
}

static const char *after_character(const char *at, const char *end)
{
    do
        at++;
    while (at < end && !starts_character(*at));
    return at;
}

static bool next_gram(struct term_iterator *iterator, struct string *term)
{
    const char *end = iterator->next;
    for (uint32_t i = 0; i < iterator->gram; i++) {
        if (end == iterator->end)
            return false;
        end = after_character(end, iterator->end);
    }
    *term = (struct string){iterator->next, (size_t)(end - iterator->next)};
    iterator->next = after_character(iterator->next, iterator->end);
    return true;
}

bool term_iterator_next(struct term_iterator *iterator, struct string *term)
{
    return iterator->gram > 0 ? next_gram(iterator, term) : next_token(iterator, term);
}

size_t terms_count(uint32_t gram, struct string line)
{
    struct term_iterator iterator;
    term_iterator_init(&iterator, gram, line);
    size_t count = 0;
    for (struct string term; term_iterator_next(&iterator, &term);)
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
