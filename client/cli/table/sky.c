#include "client/cli/table/sky.h"

#include <ctype.h>
#include <sys/param.h>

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
    [USUAL] = {" ra ascension rightascension lon long lng longitude longitud laenge ",
               " dec de decl declination lat latitude latitud breite "},
    [GALACTIC] = {" glon ", " glat "},
    [ECLIPTIC] = {" elon ", " elat "},
};
/* Names that say less, and so count as qualified. */
static const char *const whole_names[FRAMES][NO_ROLE] = {
    [USUAL] = {" x alpha ", " y delta "},
    [GALACTIC] = {" l ", " b "},
    [ECLIPTIC] = {" lambda ", " beta "},
};
static const char *const starts[NO_ROLE] = {" alpha ", " delta "};   /* as in ALPHA_J2000 */
static const char *const endings[NO_ROLE] = {" lon long ", " lat "}; /* as in INTPTLAT */
static const char *const frame_words[FRAMES] = {" ", " gal galactic ", " ecl ecliptic "};
/* These leave a stem's meaning as it is, and may be run on to it. */
static const char fillers[] = " j 2000 icrs fk 5 deg degree degrees dd decimal right n e ";
/* And these make it something other than a position. */
static const char spoilers[] = " err error errors sig sigma unc pm corr offset ";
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

static bool take_from(struct meaning *meaning, const char *const lists[FRAMES][NO_ROLE],
                      const char *word, size_t length)
{
    for (enum frame frame = USUAL; frame < FRAMES; frame++) {
        for (enum role role = LONGITUDE; role < NO_ROLE; role++) {
            if (!is_among(lists[frame][role], word, length))
                continue;
            /* Beside another stem, as in dec_long_va, dec is for decimal. */
            if (meaning->role == NO_ROLE || !is_among(" dec de ", word, length))
                meaning->role = role;
            meaning->frame = MAX(meaning->frame, frame);
            return true;
        }
    }
    return false;
}

static void take_word(struct meaning *meaning, const char *word, size_t length)
{
    for (size_t stem = length; stem > 1; stem--) {
        bool is_stem =
            stem == length ||
            (stem + 1 < length ? is_among(fillers, word + stem, length - stem) : word[stem] == 'J');
        if (is_stem && take_from(meaning, stems, word, stem))
            return;
    }
    for (enum frame frame = GALACTIC; frame < FRAMES; frame++) {
        if (is_among(frame_words[frame], word, length))
            meaning->frame = frame;
    }
    for (enum role role = LONGITUDE; role < NO_ROLE && meaning->role == NO_ROLE; role++) {
        bool is_named = is_among(starts[role], word, length);
        for (size_t start = 1; start < length; start++)
            is_named |= is_among(endings[role], word + start, length - start);
        meaning->role = is_named ? role : NO_ROLE;
    }
    meaning->is_spoilt |= is_among(spoilers, word, length);
    meaning->has_other_unit |= is_among(other_units, word, length);
    meaning->is_qualified |= !is_among(fillers, word, length);
}

/* Whether a word ends before `at`, as in lat|1, decimal|Lat and GPS|Lat, but not in RAdeg. */
static bool is_boundary(const unsigned char *at, size_t length)
{
    return !isalnum(*at) || !isdigit(*at) != !isdigit(at[-1]) ||
           (isupper(*at) && (islower(at[-1]) || (length > 1 && islower(at[1]))));
}

static struct meaning interpret(const char *name)
{
    struct meaning meaning = {.role = NO_ROLE};
    if (name == NULL)
        return meaning;
    meaning.is_qualified = take_from(&meaning, whole_names, name, strlen(name));
    meaning.is_spoilt = strncmp(name, "e_", 2) == 0; /* an error, at VizieR */
    for (const unsigned char *at = (const unsigned char *)name; *at != '\0'; at++) {
        if (!isalnum(*at))
            continue;
        size_t length = 1;
        while (!is_boundary(at + length, length))
            length++;
        take_word(&meaning, (const char *)at, length);
        at += length - 1;
    }
    if (meaning.is_spoilt)
        meaning.role = NO_ROLE;
    return meaning;
}

bool sky_is_coordinate(const char *name)
{
    return interpret(name).role != NO_ROLE;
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

/* Why that column seems wrong for its role, or NULL. */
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
        return COMPLAIN("%s: a sphere takes longitude and latitude in decimal degrees, and columns "
                        "%s are not just one such pair; choose those two by --columns",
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
