/* An engine that checks its batches and searches nothing. For every query, a point's key grows with
 * its id, so neighbours come in order of id. All of a query's pairs fall in one bin. */
#ifndef TESTS_FUZZ_REQUESTS_DUMMY_H
#define TESTS_FUZZ_REQUESTS_DUMMY_H

#include "daemon/engine/engine.h"

struct dummy {
    struct engine engine;
    void (*meanwhile)(void); /* called while a batch is on the device */
    unsigned failures;       /* so many of its next calls fail */
    int64_t fuel;            /* batches use it up, and then fail, which keeps an input short */
    unsigned holdings;
    struct batch *batches[ENGINE_SLOTS];
};

void dummy_init(struct dummy *dummy, void (*meanwhile)(void));

#endif
