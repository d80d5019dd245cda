#include "client/formats/vocabulary.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "client/formats/column_names.h"

#define MAX_WORD_LENGTH 63

/* The classes of words. column_names.txt explains all but the last two. */
enum word_class {
    WORD_LONGITUDE = 1 << 0,
    WORD_LATITUDE = 1 << 1,
    WORD_X = 1 << 2,
    WORD_Y = 1 << 3,
    WORD_Z = 1 << 4,
    WORD_VAGUE = 1 << 5,
    WORD_HOURS = 1 << 6,
    WORD_GALACTIC = 1 << 7,
    WORD_ECLIPTIC = 1 << 8,
    WORD_B1950 = 1 << 9,
    WORD_FILLER = 1 << 10,
    WORD_SPOILER = 1 << 11,
    WORD_POSITION = 1 << 12,
    WORD_PREFERRED = 1 << 13,
    WORD_IDENTIFIER = 1 << 14,
    WORD_SERIAL = 1 << 15,
    WORD_RADIUS = 1 << 16,
    WORD_HEIGHT = 1 << 17,
    WORD_ORDINARY = 1 << 18,
    WORD_UNLISTED = 1 << 19, /* though its ending may be listed */
    WORD_NUMBER = 1 << 20,
};

#define ANGLE_WORDS (WORD_LONGITUDE | WORD_LATITUDE)
#define ROLE_WORDS (ANGLE_WORDS | WORD_X | WORD_Y | WORD_Z)
#define FRAME_WORDS (WORD_GALACTIC | WORD_ECLIPTIC | WORD_B1950)

const struct unit_def *vocabulary_find_unit(const char *text)
{
    static const struct spelling {
        const char *text;
        struct unit_def unit;
    } spellings[] = {SPELLINGS};

    const struct unit_def *in_other_case = NULL;
    for (size_t i = 0; text != NULL && i < sizeof spellings / sizeof *spellings; i++) {
        if (strcmp(spellings[i].text, text) == 0)
            return &spellings[i].unit;
        if (in_other_case == NULL && strcasecmp(spellings[i].text, text) == 0)
            in_other_case = &spellings[i].unit;
    }
    return in_other_case;
}

bool unit_is_hours(const struct unit_def *unit)
{
    return unit != NULL && strcmp(unit->name, "hourangle") == 0;
}

/* ---- Words ---- */

static bool is_letter(char c)
{
    return isalpha((unsigned char)c) || (c & 0x80) != 0;
}

static bool is_digit(char c)
{
    return isdigit((unsigned char)c);
}

/* Whether a word of that length ends there, as in lat|1, decimal|Lat and GPS|Lat, but not RAdeg. */
static bool ends_word(const char *at, size_t length)
{
    if (is_digit(at[-1]))
        return !is_digit(*at);
    bool is_capital = isupper((unsigned char)*at);
    return !is_letter(*at) || (is_capital && (islower((unsigned char)at[-1]) ||
                                              (length > 1 && islower((unsigned char)at[1]))));
}

/* Copies the next word of a name and moves past it. Returns false if there is none. */
static bool take_word(const char **name, char word[MAX_WORD_LENGTH + 1])
{
    const char *start = *name;
    while (*start != '\0' && !is_letter(*start) && !is_digit(*start))
        start++;
    if (*start == '\0')
        return false;
    size_t length = 1;
    while (!ends_word(start + length, length))
        length++;
    *(char *)mempcpy(word, start, MIN(length, MAX_WORD_LENGTH)) = '\0';
    *name = start + length;
    return true;
}

static unsigned classes_of(const char *word)
{
    static const struct {
        const char *text;
        enum word_class class;
    } words[] = {WORDS};

    unsigned whole = 0, by_ending = 0;
    size_t length = strlen(word);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        const char *listed = words[i].text;
        if (*listed == tolower((unsigned char)*word) && strcasecmp(listed, word) == 0)
            whole |= words[i].class;
        else if (*listed++ == '*' && length >= strlen(listed) &&
                 strcasecmp(listed, word + length - strlen(listed)) == 0)
            by_ending |= words[i].class;
    }
    return whole != 0 ? whole : by_ending | WORD_UNLISTED | (is_digit(*word) ? WORD_NUMBER : 0);
}

/* ---- Names ---- */

/* A name's words, apart from a unit at its end. */
struct name_words {
    const struct unit_def *unit;         /* the unit at its end */
    const struct unit_def *inner_unit;   /* a unit of angle within it, as in ra_rad_j2000 */
    unsigned any, last, last_of_letters; /* sets of word classes */
    unsigned count, numbers;
    unsigned significant; /* how many are neither fillers nor frames */
};

/* The unit that a word spells beside words of those classes, or NULL. Elsewhere rad may be short
 * for radius, and h for half. */
static const struct unit_def *unit_beside(unsigned classes, const char *word)
{
    const struct unit_def *unit = vocabulary_find_unit(word);
    if (unit != NULL && strcasecmp(word, "rad") == 0)
        return classes & (ROLE_WORDS | WORD_RADIUS) ? unit : NULL;
    if (unit_is_hours(unit))
        return classes & WORD_LONGITUDE ? unit : NULL;
    return unit;
}

static struct name_words read_words(const char *name)
{
    struct name_words words = {0};
    unsigned vague = 0;
    char word[MAX_WORD_LENGTH + 1], next[MAX_WORD_LENGTH + 1];
    while (take_word(&name, word)) {
        bool may_be_unit = words.count > 0 && !take_word(&(const char *){name}, next);
        if (may_be_unit && (words.unit = unit_beside(words.any | vague, word)) != NULL)
            break;
        const struct unit_def *unit =
            strlen(word) >= strlen("rad") ? vocabulary_find_unit(word) : NULL;
        if (unit != NULL && unit->kind == UNIT_ANGLE)
            words.inner_unit = unit;
        unsigned classes = words.last = classes_of(word);
        *(classes & WORD_VAGUE ? &vague : &words.any) |= classes;
        words.last_of_letters = classes & WORD_NUMBER ? words.last_of_letters : classes;
        words.count++;
        words.numbers += (classes & WORD_NUMBER) != 0;
        words.significant += classes & ROLE_WORDS || !(classes & (WORD_FILLER | FRAME_WORDS));
    }
    words.any |= words.significant == 1 ? vague : 0;
    return words;
}

static enum axis_role role_of(const struct name_words *words)
{
    /* A longitude comes first because beside one, as in dec_long_va, dec is for decimal. */
    static const unsigned classes[] = {[LONGITUDE] = WORD_LONGITUDE,
                                       [LATITUDE] = WORD_LATITUDE,
                                       [X_AXIS] = WORD_X,
                                       [Y_AXIS] = WORD_Y,
                                       [Z_AXIS] = WORD_Z};
    for (enum axis_role role = LONGITUDE; role <= Z_AXIS; role++) {
        if (words->any & classes[role])
            return role_is_angle(role) || words->significant == 1 ? role : NO_ROLE;
    }
    return NO_ROLE;
}

struct meaning vocabulary_interpret(const char *name)
{
    if (name == NULL)
        return (struct meaning){0};
    const struct name_words words = read_words(name);
    /* VizieR starts the name of an error with e_. */
    bool is_disqualified =
        words.any & (WORD_SPOILER | WORD_IDENTIFIER) || strncmp(name, "e_", 2) == 0;
    enum axis_role role = role_of(&words);
    const struct unit_def *unit = words.unit;
    if (unit == NULL &&
        (role == LONGITUDE || (role == LATITUDE && !unit_is_hours(words.inner_unit))))
        unit = words.inner_unit;
    /* A Länge (cm) is a length. */
    is_disqualified |= role_is_angle(role) && unit != NULL && unit->kind != UNIT_ANGLE;
    bool is_vague = words.any & WORD_VAGUE && words.count == 1;
    return (struct meaning){
        .unit = unit,
        .role = is_disqualified ? NO_ROLE : role,
        .frame = words.any & WORD_GALACTIC   ? GALACTIC
                 : words.any & WORD_ECLIPTIC ? ECLIPTIC
                 : words.any & WORD_B1950    ? B1950
                                             : DEFAULT_FRAME,
        .is_qualified = words.significant > 1 || words.any & WORD_UNLISTED || is_vague,
        .is_vague = is_vague,
        .is_in_hours = words.any & WORD_HOURS,
        .is_height = words.any & WORD_HEIGHT && words.significant == 1,
        .is_position = words.last_of_letters & WORD_POSITION,
        .is_preferred = words.any & (WORD_POSITION | WORD_PREFERRED),
        .is_identifier = words.any & WORD_IDENTIFIER,
        .is_own_identifier = words.any & WORD_IDENTIFIER && words.count == words.numbers + 1,
        .is_serial = words.last & WORD_SERIAL,
    };
}
