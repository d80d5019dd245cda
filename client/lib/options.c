#include "client/lib/options.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* Ends the search for a token in an endless file, such as /dev/zero. */
#define MAX_PREAMBLE ((size_t)1 << 20)

/* ---- The token: no message quotes it, and no second copy stays in memory ---- */

/* Stores the token and returns NULL, or returns why the text is no token. */
static const char *store_token(knnd_options *options, const char *text, size_t length)
{
    if (length == 0)
        return "is empty";
    for (size_t i = 0; i < length; i++) {
        if (text[i] <= ' ' || text[i] > '~')
            return "must be printable ASCII, without spaces";
    }
    if (length > WIRE_MAX_TOKEN)
        return "is longer than 1,024 bytes";
    explicit_bzero(options->token, sizeof options->token);
    memcpy(options->token, text, length);
    return NULL;
}

/* Holds every buffer that the file passes through, so that they can be wiped together. */
struct token_reader {
    FILE *file;
    char buffer[BUFSIZ];
    char line[2 * WIRE_MAX_TOKEN]; /* a longer one is cut, and so still too long */
    size_t length, number, bytes;
};

static bool is_blank(int c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

/* Reads a line, without the blanks around it. Returns false at the end of the file. */
static bool read_line(struct token_reader *reader)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);
    size_t length = 0;
    int c = EOF;
    reader->length = 0;
    reader->number++;
    while (reader->bytes++ < MAX_PREAMBLE && (c = getc(reader->file)) != EOF && c != '\n') {
        if (length < sizeof reader->line && (length > 0 || !is_blank(c)))
            reader->line[length++] = (char)c;
        if (length == mark && memcmp(reader->line, BYTE_ORDER_MARK, mark) == 0)
            reader->length = length = 0;
        else if (!is_blank(c))
            reader->length = length;
    }
    return c == '\n' || reader->length > 0;
}

/* Takes the first line that is neither blank nor a comment. The file may be a pipe. */
static void read_token_file(knnd_options *options, const char *path)
{
    struct failure *failure = &options->failure;
    struct token_reader reader = {.file = fopen(path, "re")};
    bool found = false;
    if (reader.file != NULL) {
        setvbuf(reader.file, reader.buffer, _IOFBF, sizeof reader.buffer);
        while (!found && read_line(&reader))
            found = reader.length > 0 && reader.line[0] != '#';
    }

    const char *problem;
    if (reader.file == NULL || ferror(reader.file))
        failure_set(failure, KNND_INVALID, "cannot take a token from %s: %s", path,
                    strerror(errno));
    else if (!found)
        failure_set(failure, KNND_INVALID, "%s holds no token", path);
    else if (memchr(reader.line, '\0', reader.length) != NULL)
        failure_set(failure, KNND_INVALID, "%s is UTF-16 or binary; save it as UTF-8", path);
    else if ((problem = store_token(options, reader.line, reader.length)) != NULL)
        failure_set(failure, KNND_INVALID, "%s, line %zu: the token %s", path, reader.number,
                    problem);
    if (reader.file != NULL)
        fclose(reader.file);
    explicit_bzero(&reader, sizeof reader);
}

/* ---- The options ---- */

knnd_options *knnd_options_new(void)
{
    knnd_options *options = calloc(1, sizeof *options);
    if (options != NULL)
        atomic_init(&options->references, 1);
    return options;
}

knnd_options *options_ref(knnd_options *options)
{
    if (options != NULL)
        options->references++;
    return options;
}

void knnd_options_free(knnd_options *options)
{
    if (options == NULL || --options->references > 0)
        return;
    explicit_bzero(options->token, sizeof options->token);
    SSL_CTX_free(options->tls_context);
    SSL_CTX_free(options->system_context);
    free(options);
}

/* A refused change is remembered, or the next connection might go without the TLS that it set. */
static bool may_change(knnd_options *options)
{
    if (options->references > 1)
        options->was_set_late = true;
    return !options->was_set_late && options->failure.status == KNND_OK;
}

static bool may_change_tls(knnd_options *options)
{
    return may_change(options) &&
           (options->tls_context != NULL ||
            (options->tls_context = tls_context_new(&options->failure)) != NULL);
}

static knnd_status setter_status(const knnd_options *options)
{
    return options->was_set_late ? KNND_INVALID : options->failure.status;
}

knnd_status knnd_options_set_token(knnd_options *options, const char *token)
{
    const char *problem = may_change(options) ? store_token(options, token, strlen(token)) : NULL;
    if (problem != NULL)
        failure_set(&options->failure, KNND_INVALID, "the token %s", problem);
    return setter_status(options);
}

knnd_status knnd_options_set_token_file(knnd_options *options, const char *path)
{
    if (may_change(options))
        read_token_file(options, path);
    return setter_status(options);
}

knnd_status knnd_options_set_tls(knnd_options *options, const char *authorities)
{
    if (may_change_tls(options))
        options->has_authorities =
            tls_context_add_authorities(options->tls_context, authorities, &options->failure);
    return setter_status(options);
}

knnd_status knnd_options_set_no_tls(knnd_options *options)
{
    if (may_change(options))
        options->no_tls = true;
    return setter_status(options);
}

knnd_status knnd_options_set_tls_certificate(knnd_options *options, const char *certificate,
                                             const char *key)
{
    if (may_change_tls(options))
        tls_context_set_identity(options->tls_context, certificate, key != NULL ? key : certificate,
                                 &options->failure);
    return setter_status(options);
}

knnd_status knnd_options_set_tls_name(knnd_options *options, const char *name)
{
    if (!may_change_tls(options))
        return setter_status(options);
    size_t length = strlen(name);
    if (length > 0 && length < sizeof options->name)
        memcpy(options->name, name, length + 1);
    else
        failure_set(&options->failure, KNND_INVALID, "the name to verify must be 1 to 255 bytes");
    return setter_status(options);
}

knnd_status knnd_options_set_shared_memory(knnd_options *options, bool allowed)
{
    if (may_change(options))
        options->no_shared_memory = !allowed;
    return setter_status(options);
}

SSL_CTX *options_system_context(knnd_options *options, struct failure *failure)
{
    if (options->system_context != NULL)
        return options->system_context;
    SSL_CTX *context = tls_context_new(failure), *none = NULL;
    /* A client on another thread may have been quicker. */
    if (context == NULL || !tls_context_add_authorities(context, NULL, failure) ||
        !atomic_compare_exchange_strong(&options->system_context, &none, context))
        SSL_CTX_free(context);
    return options->system_context;
}

bool options_check(const knnd_options *options, bool is_unix, struct failure *failure)
{
    if (options->was_set_late)
        return FAIL(failure, KNND_INVALID, "options cannot change while a client holds them");
    if (options->failure.status != KNND_OK) {
        *failure = options->failure;
        return false;
    }
    if (options->tls_context == NULL)
        return true;
    if (options->no_tls)
        return FAIL(failure, KNND_INVALID,
                    "knnd_options_set_no_tls() does not go with the other options for TLS");
    if (is_unix)
        return FAIL(failure, KNND_INVALID,
                    "a unix: socket never speaks TLS; leave TLS out, or give HOST:PORT");
    return options->has_authorities ||
           FAIL(failure, KNND_INVALID, "a certificate or a name needs knnd_options_set_tls()");
}
