/* All that SIGHUP can change. */
#ifndef DAEMON_NET_RULES_H
#define DAEMON_NET_RULES_H

#include "daemon/net/tls.h"
#include "daemon/server/access.h"

struct rules {
    struct access_policy policy;
    SSL_CTX *tls;            /* its own reference, or NULL */
    bool is_anonymous_given; /* the operator chose what a client without a token may do */
};

/* Whether they are fit for an address that other hosts can reach. */
bool rules_allow_exposure(const struct rules *rules, const char *address, struct error *error);

/* Logs the risks that remain there. */
void rules_warn_of_exposure(const struct rules *rules, const char *address);

void rules_clear(struct rules *rules);

#endif
