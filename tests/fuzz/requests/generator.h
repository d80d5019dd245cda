/* Makes requests from an input's choices. Each starts out valid, so that most get far; some then
 * have a field overridden with an awkward value, a part left out, or a byte changed. */
#ifndef TESTS_FUZZ_REQUESTS_GENERATOR_H
#define TESTS_FUZZ_REQUESTS_GENERATOR_H

#include "daemon/core/catalogue/catalogue.h"
#include "tests/fuzz/dice.h"
#include "tests/fuzz/requests/checker.h"

/* What the kernel would call every client. */
#define LOCAL_ID 1

struct generator {
    struct dice *dice;
    struct catalogue *catalogue;   /* for the shapes of indexes */
    const struct checker *checker; /* for the connection's uploads */
    uint64_t last_id;
    struct owner_id usual; /* of its latest KeepAlive */
    struct owner_id owner; /* of the request in hand */
};

/* One of a few, so that clients meet. */
char *generator_pick_name(struct dice *dice);

/* Returns a message to free(). */
ProtobufCBinaryData generator_write(struct generator *generator, Knnd__Request__BodyCase which);

#endif
