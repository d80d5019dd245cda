/* Command lines. A program lists its options in one table, from which come its parser, its --help
 * and its shell completions (deploy/completion), so that a new option is one row. */
#ifndef BASE_OPTIONS_H
#define BASE_OPTIONS_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* ---- The table ---- */

/* One use of an option, as its type's parser sees it. */
struct option_arg {
    const char *word; /* of the command line, with any attached value; NULL for a file */
    const char *name; /* the row's name or its letter, as it was spelt */
    const struct option_spec *spec;
    const char *text; /* the value; NULL for a flag */
    void *target;     /* the struct that the table describes */
    void *field;      /* the row's member of the target */
    const char *problem;
    char buffer[128];
};

/* A kind of value. */
struct option_type {
    /* Stores the text in the field. Returns NULL, or what is wrong with the text. */
    const char *(*parse)(struct option_arg *arg);
    bool is_flag;
    const char *suggestions; /* words for completion to offer, which the shell expands */

    /* For option_parse_choice(): an enum's names, by value. Some may be NULL. */
    const char *const *choices;
    size_t choice_count;
    bool ignores_case;
};

/* A row of the table, in the order of --help. A row without a name is a section's heading, and a
 * zeroed row ends the table. An option that means something else to some commands has a second row,
 * for its help and commands alone. */
struct option_spec {
    const char *name;       /* "--output", or "-k" */
    const char *value_name; /* as --help shows it. FILE and DIR complete as such */
    const struct option_type *type;
    size_t offset; /* of the field */
    unsigned size;
    unsigned commands; /* that take it, as bits of the program's choosing; 0 for all */
    const char *help;  /* a newline forces a break */

    const char *letter; /* a second name, as "-o" */
    uint64_t min, max;  /* of an option_size */
    int constant;       /* of an option_constant */
    unsigned repeats;   /* the commands that take it more than once */
    bool joins_next;    /* --help lists it with the next row, whose text covers both */
};

#define EVERY_COMMAND (~0U)
#define OPTION_FIELD(type, member) \
    .offset = offsetof(type, member), .size = sizeof((type *)NULL)->member
#define OPTION_CHOICES(names)                         \
    .parse = option_parse_choice, .choices = (names), \
    .choice_count = sizeof(names) / sizeof *(names)

struct command_spec {
    const char *name;
    const char *operands; /* for its usage line: "NAME FILE -k K" */
    unsigned mask;        /* it takes the options that have any of these bits */
    const char *summary;
};

struct program {
    const char *name;
    const struct option_spec *options;
    /* NULL if it has none. The last has no name, and stands for a line without a command. */
    const struct command_spec *commands;

    /* The layout of --help. */
    int text_column, width;
    int gap; /* the least between a label and its text */
    bool hides_letters;
};

static inline bool option_ends_table(const struct option_spec *row)
{
    return row->name == NULL && row->help == NULL;
}

static inline bool option_applies(const struct option_spec *row, unsigned commands)
{
    return row->commands == 0 || (row->commands & commands) != 0;
}

/* Returns the first row with that name or letter, or NULL. */
const struct option_spec *option_find(const struct option_spec *table, const char *name);

/* The commands that take an option by any of its rows, given the first. */
unsigned option_commands(const struct option_spec *first);

/* ---- Types ---- */

extern const struct option_type option_flag;     /* bool; a file's text may say yes or no */
extern const struct option_type option_constant; /* an enum, which the flag sets to `constant` */
extern const struct option_type option_text;     /* const char *, not empty */
extern const struct option_type option_count;    /* uint32_t, from 1 */
extern const struct option_type option_size;     /* uint64_t, which may end in K, M, G or T */
extern const struct option_type option_seconds;  /* double, above 0 and below 1e9 */
extern const struct option_type option_duration; /* uint64_t nanoseconds, from seconds */

const char *option_parse_choice(struct option_arg *arg);

/* Parts for a program's own types. Each returns whether the whole text is valid. */
bool option_read_count(const char *text, uint32_t *count);
bool option_read_real(const char *text, double *real);

/* Formats a parser's result, in the argument's buffer. */
__attribute__((format(printf, 2, 3))) const char *option_problem(struct option_arg *arg,
                                                                 const char *format, ...);

/* ---- Parsing ---- */

/* Parses `text` into `target`, given those and `spec`. On failure it sets `problem`. */
bool option_store(struct option_arg *arg);

/* There can be one in a process, since getopt's place is global. */
struct option_reader {
    const struct option_spec *table;
    void *target; /* whose fields may borrow argv */
    int argc;
    char **argv;
    bool only_operands; /* after "--" */
};

enum option_event {
    OPTION_END,
    OPTION_STORED,
    OPTION_OPERAND,
    OPTION_UNKNOWN,
    OPTION_NEEDS_VALUE,
    OPTION_TAKES_NO_VALUE,
    OPTION_BAD_VALUE,
};

/* Reads one option or operand into `arg`, and can go on after a mistake. Letters do not cluster,
 * and names cannot be abbreviated, because any new option could break an abbreviation. */
enum option_event option_next(struct option_reader *reader, struct option_arg *arg);

/* Words a mistake, for a program that has no wording of its own. Returns false. */
bool option_error(enum option_event event, const struct option_arg *arg, struct error *error);

/* ---- Help ---- */

#define HELP_LABEL_SIZE 512

/* Writes the label that starts at `row`, as "-o, --output FILE". Returns the last row in it. */
const struct option_spec *help_label(const struct program *program, const struct option_spec *row,
                                     char label[HELP_LABEL_SIZE]);

/* Prints words from `column` on, and wraps them to `indent`. Returns the column after them. */
int help_print_words(const struct program *program, const char *text, int column, int indent);

/* Prints a label, and beside it the text, which may be NULL. */
void help_print_entry(const struct program *program, const char *label, const char *text);

/* Prints the rows under `heading` that any of the commands take, after the title if there are such
 * rows. The title may be NULL. Returns the next heading, or the table's end. */
const struct option_spec *help_print_section(const struct program *program,
                                             const struct option_spec *heading, const char *title,
                                             unsigned commands);

#endif
