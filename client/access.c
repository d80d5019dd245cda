#include "client/access.h"

#include <stdlib.h>
#include <string.h>

#include "proto/address.h"
#include "proto/wire.h"

/* An empty variable is as good as none. */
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

static void complete_tls(struct access *access)
{
    const char *wanted = or_variable(NULL, "KNND_TLS");
    access->tls |= wanted != NULL && strcmp(wanted, "0") != 0;
    access->tls_ca = or_variable(access->tls_ca, "KNND_TLS_CA");
    access->tls_name = or_variable(access->tls_name, "KNND_TLS_NAME");
    if (access->tls_certificate == NULL) { /* or the key would be that of another */
        access->tls_certificate = or_variable(NULL, "KNND_TLS_CERTIFICATE");
        access->tls_key = or_variable(access->tls_key, "KNND_TLS_KEY");
    }
}

knnd_options *access_options(struct access given, const char *address)
{
    struct address parsed;
    given.token_file = or_variable(given.token_file, "KNND_TOKEN_FILE");
    if (address_parse(&parsed, access_address(address)) == NULL && !parsed.is_unix)
        complete_tls(&given);

    knnd_options *options = knnd_options_new();
    if (options == NULL)
        return NULL;
    if (given.token_file != NULL)
        knnd_options_set_token_file(options, given.token_file);
    /* The key's file may hold the certificate too, and the other way round. */
    const char *certificate = given.tls_certificate != NULL ? given.tls_certificate : given.tls_key;
    if (given.tls || given.tls_ca != NULL || certificate != NULL || given.tls_name != NULL)
        knnd_options_set_tls(options, given.tls_ca);
    if (certificate != NULL)
        knnd_options_set_tls_certificate(options, certificate, given.tls_key);
    if (given.tls_name != NULL)
        knnd_options_set_tls_name(options, given.tls_name);
    return options;
}
