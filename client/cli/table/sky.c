#include "client/cli/table/sky.h"

#include <ctype.h>

#include "client/cli/table/columns.h"

enum role {
    LONGITUDE,
    LATITUDE,
    NO_ROLE
};

/* In order of preference. */
enum frame {
    USUAL,
    GALACTIC,
    ECLIPTIC,
    FRAMES
};

/* Lists of words, each between spaces. */
static const char *const stems[FRAMES][NO_ROLE] = {
    [USUAL] = {" ra ascension rightascension alpha lon long lng longitude ",
               " dec de decl declination delta lat latitude "},
    [GALACTIC] = {" glon ", " glat "},
    [ECLIPTIC] = {" elon ", " elat "},
};
/* These leave a stem's meaning as it is, and may be run on to it. */
static const char fillers[] = " j2000 2000 icrs fk5 deg degree degrees dd decimal right j ";
/* And these make it something other than a position. */
static const char spoilers[] = " e err error errors sig sigma unc pm corr offset ";
static const char other_units[] =
    " rad radian radians h hr hour hours hourangle arcsec arcmin mas ";

struct meaning {
    enum role role;
    enum frame frame;
    bool is_qualified; /* as in pickup_latitude */
    bool is_spoilt, has_other_unit;
};

static bool is_among(const char *list, const char *word, size_t length)
{
    for (; list[1] != '\0'; list = strchr(list + 1, ' ')) {
        if (strncasecmp(list + 1, word, length) == 0 && strcspn(list + 1, " ") == length)
            return true;
    }
    return false;
}

static bool take_stem(struct meaning *meaning, const char *word, size_t length)
{
    for (enum frame frame = USUAL; frame < FRAMES; frame++) {
        for (enum role role = LONGITUDE; role < NO_ROLE; role++) {
            if (is_among(stems[frame][role], word, length)) {
                meaning->is_spoilt |= meaning->role != NO_ROLE; /* as in ra_dec_corr */
                meaning->role = role;
                meaning->frame = frame;
                return true;
            }
        }
    }
    return false;
}

static void take_word(struct meaning *meaning, const char *word, size_t length)
{
    for (size_t stem = length; stem > 0; stem--) {
        if ((stem == length || is_among(fillers, word + stem, length - stem)) &&
            take_stem(meaning, word, stem))
            return;
    }
    meaning->is_spoilt |= is_among(spoilers, word, length);
    meaning->has_other_unit |= is_among(other_units, word, length);
    meaning->is_qualified |= !is_among(fillers, word, length);
}

/* Words end at punctuation, and where small letters give way to a capital. */
static struct meaning interpret(const char *name)
{
    struct meaning meaning = {.role = NO_ROLE};
    for (const unsigned char *at = (const unsigned char *)name; name != NULL && *at != '\0';) {
        size_t length = 0;
        while (isalnum(at[length]) &&
               !(length > 0 && islower(at[length - 1]) && isupper(at[length])))
            length++;
        if (length > 0)
            take_word(&meaning, (const char *)at, length);
        at += length > 0 ? length : 1;
    }
    if (meaning.is_spoilt)
        meaning.role = NO_ROLE;
    return meaning;
}

/* How many of the columns taken have each role under such a name; and the last of each. */
struct finding {
    uint32_t counts[NO_ROLE], columns[NO_ROLE];
};

static struct finding find(const struct table *table, enum frame frame, bool may_be_qualified)
{
    struct finding found = {{0}, {0}};
    for (uint32_t j = 0; j < table->taken.count; j++) {
        struct meaning meaning = interpret(table_name(table, j));
        if (meaning.role != NO_ROLE && meaning.frame == frame &&
            (may_be_qualified || !meaning.is_qualified)) {
            found.counts[meaning.role]++;
            found.columns[meaning.role] = table->taken.columns[j];
        }
    }
    return found;
}

bool sky_take(struct table *table, const char *const *names)
{
    enum frame first = names != NULL ? interpret(names[LONGITUDE]).frame : USUAL;
    for (unsigned tier = 0; tier < 2 * FRAMES; tier++) {
        struct finding found = find(table, (first + tier / 2) % FRAMES, tier % 2);
        if (found.counts[LONGITUDE] == 0 || found.counts[LATITUDE] == 0)
            continue;
        if (found.counts[LONGITUDE] > 1 || found.counts[LATITUDE] > 1)
            return false;
        memcpy(table->taken.columns, found.columns, sizeof found.columns);
        table->taken.count = NO_ROLE;
        return true;
    }
    return false;
}

/* Or NULL. */
static const char *fault_of(const struct table *table, enum role role, const char *const *names)
{
    const struct column *column = &table->columns[table->taken.columns[role]];
    struct meaning meaning = interpret(column->name);
    if (meaning.role != NO_ROLE && meaning.role != role)
        return "seems to be out of place, as longitude comes first";
    if (interpret(column->unit).has_other_unit || (meaning.role == role && meaning.has_other_unit))
        return "seems not to be in degrees";
    struct meaning theirs = interpret(names != NULL ? names[role] : NULL);
    if (meaning.role == role && theirs.role == role && meaning.frame != theirs.frame)
        return "seems to be of another frame than the index's";
    return NULL;
}

bool sky_check(const struct table *table, const char *const *names)
{
    struct listing taken = {0};
    for (uint32_t j = 0; j < table->taken.count; j++)
        columns_list(&taken, table, table->taken.columns[j]);
    if (table->taken.count != NO_ROLE)
        return COMPLAIN("%s: a sphere takes longitude and latitude in decimal degrees, not "
                        "columns %s; choose those two by --columns",
                        table->input.name, taken.text);
    for (enum role role = LONGITUDE; role < NO_ROLE; role++) {
        const char *fault = fault_of(table, role, names);
        if (fault == NULL)
            continue;
        say("%s: column '%s' %s%s", table->input.name, table_name(table, role), fault,
            table->guessed ? "; --columns says which to take" : "");
        return !table->guessed;
    }
    return true;
}
