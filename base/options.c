#include "base/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define MAX_SECONDS 1e9

/* Appends to the string in a buffer of `size` bytes, as much as fits. */
static void append(char *buffer, size_t size, const char *separator, const char *text)
{
    size_t used = strlen(buffer);
    snprintf(buffer + used, size - used, "%s%s", used > 0 ? separator : "", text);
}

/* ---- Types ---- */

const char *option_problem(struct option_arg *arg, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(arg->buffer, sizeof arg->buffer, format, arguments);
    va_end(arguments);
    return arg->buffer;
}

static const char *parse_flag(struct option_arg *arg)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(arg->text != NULL ? arg->text : "yes", words[i]) == 0) {
            *(bool *)arg->field = i % 2 == 1;
            return NULL;
        }
    }
    return "expected yes or no";
}

static const char *parse_constant(struct option_arg *arg)
{
    *(int *)arg->field = arg->spec->constant;
    return NULL;
}

static const char *parse_text(struct option_arg *arg)
{
    *(const char **)arg->field = arg->text;
    return *arg->text != '\0' ? NULL : "it cannot be empty";
}

const char *option_parse_choice(struct option_arg *arg)
{
    const struct option_type *type = arg->spec->type;
    char expected[sizeof arg->buffer] = "";
    for (size_t i = 0; i < type->choice_count; i++) {
        const char *choice = type->choices[i];
        if (choice == NULL)
            continue;
        if ((type->ignores_case ? strcasecmp : strcmp)(arg->text, choice) == 0) {
            *(int *)arg->field = (int)i;
            return NULL;
        }
        append(expected, sizeof expected, i + 1 < type->choice_count ? ", " : " or ", choice);
    }
    return option_problem(arg, "expected %s", expected);
}

bool option_read_count(const char *text, uint32_t *count)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *count = (uint32_t)number;
    return isdigit((unsigned char)*text) && *end == '\0' && number > 0 && number <= UINT32_MAX;
}

/* Whatever uses a count has its own limit, and names it. */
static const char *parse_count(struct option_arg *arg)
{
    return option_read_count(arg->text, arg->field)
               ? NULL
               : "expected a whole number from 1 to 4294967295";
}

static const char *parse_size(struct option_arg *arg)
{
    static const char units[] = "KMGT";
    char *end;
    errno = 0;
    uint64_t digits = strtoull(arg->text, &end, 10);
    const char *unit = *end != '\0' ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit != NULL ? 10 * (int)(unit - units + 1) : 0;
    if (unit != NULL)
        end += strcmp(end + 1, "iB") == 0 ? 3 : 1;

    if (!isdigit((unsigned char)*arg->text) || *end != '\0')
        return "expected a whole number, such as 4096 or 64M";
    if (errno != 0 || digits > arg->spec->max >> shift)
        return option_problem(arg, "the most is %" PRIu64, arg->spec->max);
    if (digits << shift < arg->spec->min)
        return option_problem(arg, "the least is %" PRIu64, arg->spec->min);
    *(uint64_t *)arg->field = digits << shift;
    return NULL;
}

bool option_read_real(const char *text, double *real)
{
    char *end;
    *real = strtod(text, &end);
    return end != text && *end == '\0' && *real >= 0;
}

static const char *parse_seconds(struct option_arg *arg)
{
    double *seconds = arg->field;
    return option_read_real(arg->text, seconds) && *seconds > 0 && *seconds < MAX_SECONDS
               ? NULL
               : "expected a number of seconds above 0";
}

static const char *parse_duration(struct option_arg *arg)
{
    double seconds;
    bool is_plain = arg->text[strspn(arg->text, "0123456789.")] == '\0';
    if (!is_plain || !option_read_real(arg->text, &seconds))
        return "expected a number of seconds, such as 30 or 0.5";
    if (seconds > MAX_SECONDS)
        return option_problem(arg, "the most is %.0f, and 0 means never", MAX_SECONDS);
    *(uint64_t *)arg->field = (uint64_t)ceil(seconds * SECOND);
    return NULL;
}

const struct option_type option_flag = {.parse = parse_flag, .is_flag = true};
const struct option_type option_constant = {.parse = parse_constant, .is_flag = true};
const struct option_type option_text = {.parse = parse_text};
const struct option_type option_count = {.parse = parse_count};
const struct option_type option_size = {.parse = parse_size};
const struct option_type option_seconds = {.parse = parse_seconds};
const struct option_type option_duration = {.parse = parse_duration};

/* ---- Parsing ---- */

/* Sets the argument's `spec` and `name` from the first `length` bytes of its word. */
static bool look_up(const struct option_spec *table, struct option_arg *arg, size_t length)
{
    for (const struct option_spec *row = table; !option_ends_table(row); row++) {
        const char *name = row->letter != NULL && length == 2 ? row->letter : row->name;
        if (name != NULL && strlen(name) == length && strncmp(name, arg->word, length) == 0) {
            arg->spec = row;
            arg->name = name;
            return true;
        }
    }
    return false;
}

const struct option_spec *option_find(const struct option_spec *table, const char *name)
{
    struct option_arg arg = {.word = name};
    return look_up(table, &arg, strlen(name)) ? arg.spec : NULL;
}

unsigned option_commands(const struct option_spec *first)
{
    unsigned commands = 0;
    for (const struct option_spec *row = first; row != NULL;
         row = option_find(row + 1, first->name))
        commands |= row->commands != 0 ? row->commands : EVERY_COMMAND;
    return commands;
}

bool option_store(struct option_arg *arg)
{
    arg->field = (char *)arg->target + arg->spec->offset;
    arg->problem = arg->spec->type->parse(arg);
    return arg->problem == NULL;
}

/* getopt_long() sees only the row that the word names exactly, so it finds no abbreviation. To it a
 * flag's value is optional, so that "-hx" is one mistake and not two letters. */
static enum option_event read_option(const struct option_reader *reader, struct option_arg *arg)
{
    bool is_flag = arg->spec->type->is_flag;
    const char letters[] = {'+', ':', arg->name[1], ':', is_flag ? ':' : '\0', '\0'};
    const struct option names[] = {
        {.name = arg->name + 2, .has_arg = is_flag ? optional_argument : required_argument},
        {0},
    };
    if (getopt_long(reader->argc, reader->argv, letters, names, NULL) == ':')
        return OPTION_NEEDS_VALUE;
    arg->text = optarg;
    if (is_flag && optarg != NULL)
        return OPTION_TAKES_NO_VALUE;
    return option_store(arg) ? OPTION_STORED : OPTION_BAD_VALUE;
}

enum option_event option_next(struct option_reader *reader, struct option_arg *arg)
{
    if (optind < reader->argc && !reader->only_operands &&
        strcmp(reader->argv[optind], "--") == 0) {
        reader->only_operands = true;
        optind++;
    }
    if (optind >= reader->argc)
        return OPTION_END;

    const char *word = reader->argv[optind];
    *arg = (struct option_arg){.word = word, .target = reader->target};
    bool is_operand = reader->only_operands || word[0] != '-' || word[1] == '\0';
    if (!is_operand && look_up(reader->table, arg, word[1] == '-' ? strcspn(word, "=") : 2))
        return read_option(reader, arg);
    optind++;
    return is_operand ? OPTION_OPERAND : OPTION_UNKNOWN;
}

bool option_error(enum option_event event, const struct option_arg *arg, struct error *error)
{
    bool is_long = arg->word[1] == '-';
    if (event == OPTION_BAD_VALUE)
        return FAIL(error, ERROR_INVALID, "%s %s: %s", arg->name, arg->text, arg->problem);
    if (event == OPTION_NEEDS_VALUE)
        return FAIL(error, ERROR_INVALID, "%s needs a value", arg->name);
    if (event == OPTION_UNKNOWN)
        return FAIL(error, ERROR_INVALID, "unknown option %.*s", is_long ? INT_MAX : 2, arg->word);
    if (is_long)
        return FAIL(error, ERROR_INVALID, "%s: that option takes no value", arg->word);
    return FAIL(error, ERROR_INVALID, "unknown option -%c", *arg->text);
}

/* ---- Help ---- */

const struct option_spec *help_label(const struct program *program, const struct option_spec *row,
                                     char label[HELP_LABEL_SIZE])
{
    for (*label = '\0';; row++) {
        if (row->letter != NULL && !program->hides_letters)
            append(label, HELP_LABEL_SIZE, ", ", row->letter);
        append(label, HELP_LABEL_SIZE, ", ", row->name);
        if (row->value_name != NULL)
            append(label, HELP_LABEL_SIZE, " ", row->value_name);
        if (!row->joins_next || row[1].name == NULL)
            return row;
    }
}

int help_print_words(const struct program *program, const char *text, int column, int indent)
{
    for (bool must_break = false; *text != '\0';) {
        int length = (int)strcspn(text, " \n");
        if (must_break || (column > indent && column + 1 + length > program->width)) {
            putchar('\n');
            column = 0;
        }
        int gap = column < indent ? indent - column : column > 0;
        column += printf("%*s%.*s", gap, "", length, text);
        must_break = text[length] == '\n';
        text += length + (text[length] != '\0');
    }
    return column;
}

void help_print_entry(const struct program *program, const char *label, const char *text)
{
    int column = help_print_words(program, label, 0, 2);
    if (text != NULL && column + program->gap > program->text_column) {
        putchar('\n');
        column = 0;
    }
    if (text != NULL)
        help_print_words(program, text, column, program->text_column);
    putchar('\n');
}

const struct option_spec *help_print_section(const struct program *program,
                                             const struct option_spec *heading, const char *title,
                                             unsigned commands)
{
    const struct option_spec *row = heading + 1;
    for (; row->name != NULL; row++) {
        char label[HELP_LABEL_SIZE];
        row = help_label(program, row, label);
        if (!option_applies(row, commands))
            continue;
        if (title != NULL)
            printf("\n%s\n", title);
        title = NULL;
        help_print_entry(program, label, row->joins_next ? NULL : row->help);
    }
    return row;
}
