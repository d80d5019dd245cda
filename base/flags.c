#include "base/flags.h"

#include <string.h>

static bool is_known(const char *word, const struct option *known)
{
    size_t length = strcspn(word + 2, "=");
    while (known->name != NULL &&
           (strlen(known->name) != length || strncmp(known->name, word + 2, length) != 0))
        known++;
    return known->name != NULL;
}

/* The one that getopt_long() is about to read, or is in the middle of. It passes over operands. */
static const char *next_word(char **argv)
{
    char **word = argv + optind;
    while (*word != NULL && ((*word)[0] != '-' || (*word)[1] == '\0'))
        word++;
    return *word != NULL ? *word : "";
}

int flags_next(int argc, char **argv, const char *letters, const struct option *known,
               struct error *error)
{
    const char *word = next_word(argv);
    int option = getopt_long(argc, argv, letters, known, NULL);
    if (option == FLAGS_END)
        return option;

    bool is_long = strncmp(word, "--", 2) == 0;
    if (is_long && !is_known(word, known))
        error_set(error, ERROR_INVALID, "unknown option %s", word);
    else if (option == ':')
        error_set(error, ERROR_INVALID, "%s needs a value", word);
    else if (option == '?' && is_long && strchr(word, '=') != NULL)
        error_set(error, ERROR_INVALID, "%s: that option takes no value", word);
    else if (option == '?')
        error_set(error, ERROR_INVALID, "unknown option -%c", optopt);
    else
        return option;
    return FLAGS_FAILED;
}
