#include "client/lib/options.h"

#include <stdlib.h>
#include <string.h>

knnd_options *knnd_options_new(void)
{
    knnd_options *options = calloc(1, sizeof *options);
    if (options != NULL)
        atomic_init(&options->holders, 1);
    return options;
}

knnd_options *options_hold(knnd_options *options)
{
    if (options != NULL)
        options->holders++;
    return options;
}

void knnd_options_free(knnd_options *options)
{
    if (options == NULL || --options->holders > 0)
        return;
    token_wipe(&options->token);
    trust_free(options->trust);
    trust_free(options->system_trust);
    free(options);
}

/* A refused change is remembered, or the next connection might go without the TLS that it set. */
static bool may_change(knnd_options *options)
{
    if (options->holders > 1)
        options->meddled = true;
    return !options->meddled && options->failure.status == KNND_OK;
}

static bool may_change_tls(knnd_options *options)
{
    return may_change(options) &&
           (options->trust != NULL || (options->trust = trust_new(&options->failure)) != NULL);
}

/* What a setter returns. */
static knnd_status outcome(const knnd_options *options)
{
    return options->meddled ? KNND_INVALID : options->failure.status;
}

knnd_status knnd_options_set_token(knnd_options *options, const char *token)
{
    if (may_change(options))
        token_set(&options->token, token, &options->failure);
    return outcome(options);
}

knnd_status knnd_options_set_token_file(knnd_options *options, const char *path)
{
    if (may_change(options))
        token_read(&options->token, path, &options->failure);
    return outcome(options);
}

knnd_status knnd_options_set_tls(knnd_options *options, const char *authorities)
{
    if (may_change_tls(options))
        options->has_authorities =
            trust_add_authorities(options->trust, authorities, &options->failure);
    return outcome(options);
}

knnd_status knnd_options_set_no_tls(knnd_options *options)
{
    if (may_change(options))
        options->no_tls = true;
    return outcome(options);
}

knnd_status knnd_options_set_tls_certificate(knnd_options *options, const char *certificate,
                                             const char *key)
{
    if (may_change_tls(options))
        trust_set_identity(options->trust, certificate, key != NULL ? key : certificate,
                           &options->failure);
    return outcome(options);
}

knnd_status knnd_options_set_tls_name(knnd_options *options, const char *name)
{
    if (!may_change_tls(options))
        return outcome(options);
    size_t length = strlen(name);
    if (length > 0 && length < sizeof options->name)
        memcpy(options->name, name, length + 1);
    else
        failure_set(&options->failure, KNND_INVALID, "the name to verify must be 1 to 255 bytes");
    return outcome(options);
}

SSL_CTX *options_system_trust(knnd_options *options, struct failure *failure)
{
    if (options->system_trust != NULL)
        return options->system_trust;
    SSL_CTX *trust = trust_new(failure), *none = NULL;
    /* A client on another thread may have been quicker. */
    if (trust == NULL || !trust_add_authorities(trust, NULL, failure) ||
        !atomic_compare_exchange_strong(&options->system_trust, &none, trust))
        trust_free(trust);
    return options->system_trust;
}

bool options_check(const knnd_options *options, bool is_unix, struct failure *failure)
{
    if (options->meddled)
        return FAIL(failure, KNND_INVALID, "options cannot change while a client holds them");
    if (options->failure.status != KNND_OK) {
        *failure = options->failure;
        return false;
    }
    if (options->trust == NULL)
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
