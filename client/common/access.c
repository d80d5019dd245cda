#include "client/common/access.h"

#include <stdlib.h>
#include <strings.h>

#include "proto/address.h"
#include "proto/wire.h"

/* Returns `given`, or else the variable. An empty variable counts as unset. */
static const char *or_variable(const char *given, const char *name)
{
    const char *value = given != NULL ? given : secure_getenv(name);
    return given != NULL || (value != NULL && *value != '\0') ? value : NULL;
}

const char *access_address(const char *address)
{
    address = or_variable(address, "KNND_SERVER");
    return address != NULL ? address : WIRE_DEFAULT_ADDRESS;
}

static bool may_speak_tls(const struct access *given, const char *address)
{
    struct address parsed;
    return !given->no_tls && address_parse(&parsed, access_address(address)) == NULL &&
           !parsed.is_unix;
}

#define SWITCH_WORDS " must be 1, yes, true or on; or 0, no, false or off"

/* Reads a variable that is on, off or unset. Returns false if it is none of those. */
static bool read_switch(const char *name, enum tristate *value)
{
    static const char *const words[] = {"0", "1", "no", "yes", "false", "true", "off", "on"};
    const char *word = or_variable(NULL, name);
    *value = TRISTATE_AUTO;
    for (size_t i = 0; word != NULL && i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(word, words[i]) == 0)
            *value = i % 2 == 1 ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    }
    return word == NULL || *value != TRISTATE_AUTO;
}

const char *access_error(const struct access *given, const char *address)
{
    enum tristate value;
    if (may_speak_tls(given, address) && !read_switch("KNND_TLS", &value))
        return "$KNND_TLS" SWITCH_WORDS;
    return read_switch("KNND_SHARED_MEMORY", &value) ? NULL : "$KNND_SHARED_MEMORY" SWITCH_WORDS;
}

bool access_shares_memory(const struct access *given)
{
    enum tristate variable;
    read_switch("KNND_SHARED_MEMORY", &variable);
    return tristate_resolve(given->shared_memory, tristate_resolve(variable, true));
}

bool access_asks_for_tls(const struct access *access)
{
    return access->tls || access->tls_ca != NULL || access->tls_certificate != NULL ||
           access->tls_key != NULL || access->tls_name != NULL;
}

knnd_options *access_options(struct access given, const char *address)
{
    given.token_file = or_variable(given.token_file, "KNND_TOKEN_FILE");
    if (may_speak_tls(&given, address)) {
        enum tristate tls;
        read_switch("KNND_TLS", &tls);
        given.tls |= tls == TRISTATE_ALWAYS;
        given.no_tls = tls == TRISTATE_NEVER;
        given.tls_ca = or_variable(given.tls_ca, "KNND_TLS_CA");
        given.tls_name = or_variable(given.tls_name, "KNND_TLS_NAME");
        /* The variable's key would not be that of a given certificate. */
        if (given.tls_certificate == NULL) {
            given.tls_certificate = or_variable(NULL, "KNND_TLS_CERTIFICATE");
            given.tls_key = or_variable(given.tls_key, "KNND_TLS_KEY");
        }
    }

    knnd_options *options = knnd_options_new();
    if (options == NULL)
        return NULL;
    knnd_options_set_shared_memory(options, access_shares_memory(&given));
    if (given.token_file != NULL)
        knnd_options_set_token_file(options, given.token_file);
    /* The key's file may hold the certificate too, and the other way round. */
    const char *certificate = given.tls_certificate != NULL ? given.tls_certificate : given.tls_key;
    if (access_asks_for_tls(&given)) /* which overrides $KNND_TLS=0 */
        knnd_options_set_tls(options, given.tls_ca);
    else if (given.no_tls)
        knnd_options_set_no_tls(options);
    if (certificate != NULL)
        knnd_options_set_tls_certificate(options, certificate, given.tls_key);
    if (given.tls_name != NULL)
        knnd_options_set_tls_name(options, given.tls_name);
    return options;
}
