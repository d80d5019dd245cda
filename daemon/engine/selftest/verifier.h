/* The verifier lets kernels serve only once they have agreed with a plain scan, and remembers each
 * verdict in the disk cache.
 *
 * On a CPU, a bad kernel could write anywhere in the process, so its trial runs in a subprocess. A
 * second process takes too long to open a GPU, so there it runs in the daemon, and is noted on disk
 * as unfinished meanwhile. A daemon that finds such a note cannot tell a crash from a kill, or from
 * another daemon's trial under way. So it uses a subprocess after all, and sees how that ends. The
 * same follows a warm-up that ended its daemon. */
#ifndef DAEMON_ENGINE_SELFTEST_VERIFIER_H
#define DAEMON_ENGINE_SELFTEST_VERIFIER_H

#include <pthread.h>

#include "base/list.h"
#include "daemon/engine/compile.h"

struct scan_verifier {
    struct verifier verifier;
    uint64_t timeout;
    uint64_t circumstances;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list entries;
};

/* A subprocess has hung after `timeout` or five minutes, whichever is longer; with 0, never. */
void verifier_init(struct scan_verifier *self, uint64_t timeout);
void verifier_clear(struct scan_verifier *self);

#endif
