/* Prints a shell's completions for PROGRAM, whose table of options it is linked with. It copies the
 * template on standard input, with the program's name in place of PROGRAM, and obeys these lines:
 *
 *     #commands     becomes a row for each command: its name, operands and summary
 *     #options      becomes a row for each name or letter of an option: see print_option()
 *     #if commands  leaves out all up to #endif, if the program has no commands
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"

#define NAME_MARK "PROGRAM"

extern const struct program PROGRAM;

/* Prints one word of either shell. */
static void print_quoted(const char *text)
{
    fputs(" '", stdout);
    for (; text != NULL && *text != '\0'; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*text == '\n' ? ' ' : *text);
    }
    putchar('\'');
}

static void print_commands(void)
{
    for (const struct command_spec *command = PROGRAM.commands;
         command != NULL && command->name != NULL; command++) {
        print_quoted(command->name);
        print_quoted(command->operands);
        print_quoted(command->summary);
        putchar('\n');
    }
}

/* Prints a set as one word, with a space around each command. "-" is a line without a command. */
static void print_set(unsigned set)
{
    static const struct command_spec none = {.mask = EVERY_COMMAND};
    fputs(" ' ", stdout);
    for (const struct command_spec *command = PROGRAM.commands != NULL ? PROGRAM.commands : &none;;
         command++) {
        if (set & command->mask)
            printf("%s ", command->name != NULL ? command->name : "-");
        if (command->name == NULL)
            break;
    }
    putchar('\'');
}

static void print_choices(const struct option_type *type)
{
    printf(" '%s", type->suggestions != NULL ? type->suggestions : "");
    for (size_t i = 0; i < type->choice_count; i++) {
        if (type->choices[i] != NULL)
            printf(" %s", type->choices[i]);
    }
    putchar('\'');
}

/* Options that set the same field, the row's own included, make each other pointless. */
static void print_excluded(const struct option_spec *row)
{
    fputs(" '", stdout);
    for (const struct option_spec *other = PROGRAM.options; !option_ends_table(other); other++) {
        if (other->type == NULL || other->offset != row->offset)
            continue;
        printf(" %s", other->name);
        if (other->letter != NULL)
            printf(" %s", other->letter);
    }
    putchar('\'');
}

/* The templates read these seven words in this order. */
static void print_option(const struct option_spec *row, const char *name)
{
    print_quoted(name);
    print_set(option_commands(row));
    print_quoted(row->type->is_flag ? "" : row->value_name != NULL ? row->value_name : "VALUE");
    print_choices(row->type);
    print_set(row->repeats);
    print_excluded(row);
    print_quoted(row->help);
    putchar('\n');
}

static void print_options(void)
{
    for (const struct option_spec *row = PROGRAM.options; !option_ends_table(row); row++) {
        if (row->type == NULL) /* a heading, or an option's second row */
            continue;
        print_option(row, row->name);
        /* A letter matters only for the value that follows it. */
        if (row->letter != NULL && !row->type->is_flag)
            print_option(row, row->letter);
    }
}

static void print_line(const char *line)
{
    for (const char *mark; (mark = strstr(line, NAME_MARK)) != NULL;
         line = mark + strlen(NAME_MARK))
        printf("%.*s%s", (int)(mark - line), line, PROGRAM.name);
    fputs(line, stdout);
}

int main(void)
{
    bool is_left_out = false;
    for (char line[1024]; fgets(line, sizeof line, stdin) != NULL;) {
        const char *text = line + strspn(line, " ");
        if (strcmp(text, "#if commands\n") == 0)
            is_left_out = PROGRAM.commands == NULL;
        else if (strcmp(text, "#endif\n") == 0)
            is_left_out = false;
        else if (strcmp(text, "#commands\n") == 0)
            print_commands();
        else if (strcmp(text, "#options\n") == 0)
            print_options();
        else if (!is_left_out)
            print_line(line);
    }
    return fflush(stdout) == 0 && !ferror(stdin) ? EXIT_SUCCESS : EXIT_FAILURE;
}
