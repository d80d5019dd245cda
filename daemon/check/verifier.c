#include "daemon/check/verifier.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/check/subprocess.h"
#include "daemon/engine/binaries.h"
#include "daemon/engine/driver_cache.h"
#include "proto/util/clock.h"

/* It includes the compiler's time, which can be minutes on a slow host. */
#define SHORTEST_TIMEOUT (300 * SECOND)

/* As it is stored. */
struct verdict {
    uint64_t outcome;
    /* Another build of knnd, or another timeout, gives what failed a new trial. */
    uint64_t circumstances;
};

/* A variant that some thread is verifying, or of which this process knows more than the disk. */
struct entry {
    struct list link;
    uint64_t key;
    bool is_busy;
    enum outcome outcome; /* OUTCOME_NONE, if the disk knows best */
    bool has_run;         /* each of its kernels, in this process */
};

/* ---- Verdicts ---- */

static bool is_final(enum outcome outcome)
{
    return outcome >= OUTCOME_PASSED;
}

static enum outcome load(const struct scan_verifier *self, uint64_t key)
{
    struct verdict verdict;
    if (!binaries_read(CACHED_VERDICT, key, &verdict, sizeof verdict) ||
        verdict.outcome >= OUTCOMES)
        return OUTCOME_NONE;
    bool is_outdated =
        verdict.outcome > OUTCOME_PASSED && verdict.circumstances != self->circumstances;
    return is_outdated ? OUTCOME_UNFINISHED : (enum outcome)verdict.outcome;
}

static bool save(const struct scan_verifier *self, uint64_t key, enum outcome outcome)
{
    const struct verdict verdict = {outcome, self->circumstances};
    return binaries_save(CACHED_VERDICT, key, &verdict, sizeof verdict);
}

static bool refuse(const struct device *device, const struct variant *variant,
                   const struct entry *entry, enum outcome outcome, struct error *error)
{
    static const char *const reasons[OUTCOMES] = {
        [OUTCOME_UNFINISHED] = "the device failed, or the trial was killed",
        [OUTCOME_WRONG] = "it disagreed with a plain scan",
        [OUTCOME_CRASHED] = "it crashed",
        [OUTCOME_HUNG] = "it hung (--device-timeout)",
    };
    const struct device_info *info = &device->info;
    struct cached_path file;
    bool is_on_disk = is_final(outcome) && entry->outcome == OUTCOME_NONE &&
                      binaries_locate(&file, CACHED_VERDICT, entry->key);
    return FAIL(error, ERROR_UNSUPPORTED,
                "the driver %.40s %.24s failed its trial of %s on %.48s: %s. To try again, %s%s",
                info->platform_name, info->driver_version, variant_name(variant).text, info->name,
                reasons[outcome], is_on_disk ? "remove " : "restart knnd",
                is_on_disk ? file.file : "");
}

/* ---- Trials ---- */

/* The daemon itself must do where no subprocess can, as on a GPU that takes only one process. */
static enum outcome make_trial(const struct scan_verifier *self, struct device *device,
                               const struct variant *variant, struct entry *entry, bool isolated,
                               struct error *error)
{
    enum outcome outcome = isolated ? subprocess_try(device, variant, self->timeout) : OUTCOME_NONE;
    if (outcome == OUTCOME_UNFINISHED)
        error_set(error, ERROR_DEVICE, "the device failed in a trial of %s, or that was killed",
                  variant_name(variant).text);
    if (outcome != OUTCOME_NONE)
        return outcome;
    outcome = variant_try(device, variant, error);
    entry->has_run |= outcome == OUTCOME_PASSED;
    return outcome;
}

static bool judge(const struct scan_verifier *self, struct device *device,
                  const struct variant *variant, struct entry *entry, struct error *error)
{
    enum outcome outcome = entry->outcome != OUTCOME_NONE ? entry->outcome : load(self, entry->key);
    if (is_final(outcome))
        return outcome == OUTCOME_PASSED || refuse(device, variant, entry, outcome, error);
    if (!driver_cache_has_room(&device->info, error))
        return false;

    /* If the device failed in this process's own trial, that has done its harm already. */
    bool has_failed_here = entry->outcome == OUTCOME_UNFINISHED;
    bool is_suspect = outcome == OUTCOME_UNFINISHED && !has_failed_here;
    /* Without a note on disk, a crash would come again at every start. */
    bool is_noted = is_suspect || save(self, entry->key, OUTCOME_UNFINISHED);
    outcome = make_trial(self, device, variant, entry, is_suspect || !is_noted || !device->info.gpu,
                         error);
    if (is_suspect && outcome == OUTCOME_UNFINISHED) /* as ERROR_DEVICE, it would end every start */
        return refuse(device, variant, entry, outcome, error);
    if ((is_suspect || has_failed_here) && outcome == OUTCOME_NONE)
        return false; /* and the note stays */

    bool is_saved = save(self, entry->key, outcome);
    entry->outcome = is_saved && outcome != OUTCOME_UNFINISHED ? OUTCOME_NONE : outcome;
    return outcome == OUTCOME_PASSED ||
           (is_final(outcome) && refuse(device, variant, entry, outcome, error));
}

/* PoCL compiles or loads a kernel at its first launch, and ends the process if it then lacks room
 * or a descriptor. That must not be left to a query. */
static bool warm_up(struct device *device, const struct variant *variant, struct entry *entry,
                    struct error *error)
{
    if (entry->has_run || !device->info.keeps_binaries)
        return true;
    entry->has_run = variant_warm_up(device, variant, error);
    return entry->has_run;
}

/* With the lock held. */
static struct entry *find(struct scan_verifier *self, uint64_t key)
{
    LIST_EACH (link, &self->entries) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (entry->key == key)
            return entry;
    }
    return NULL;
}

/* Waits for any other thread that has it. Returns NULL if memory is short. */
static struct entry *take(struct scan_verifier *self, uint64_t key)
{
    pthread_mutex_lock(&self->lock);
    struct entry *entry;
    while ((entry = find(self, key)) != NULL && entry->is_busy)
        pthread_cond_wait(&self->changed, &self->lock);
    if (entry == NULL && (entry = malloc(sizeof *entry)) != NULL) {
        *entry = (struct entry){.key = key};
        list_append(&self->entries, &entry->link);
    }
    if (entry != NULL)
        entry->is_busy = true;
    pthread_mutex_unlock(&self->lock);
    return entry;
}

static void give_back(struct scan_verifier *self, struct entry *entry)
{
    pthread_mutex_lock(&self->lock);
    entry->is_busy = false;
    if (entry->outcome == OUTCOME_NONE && !entry->has_run) {
        list_remove(&entry->link);
        free(entry);
    }
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static bool verify(struct verifier *verifier, struct device *device, const struct variant *variant,
                   struct error *error)
{
    struct scan_verifier *self = CONTAINER_OF(verifier, struct scan_verifier, verifier);
    struct entry *entry = take(self, variant_key(device, variant));
    if (entry == NULL)
        return error_no_memory(error);
    bool ok = judge(self, device, variant, entry, error) && warm_up(device, variant, entry, error);
    give_back(self, entry);
    return ok;
}

void verifier_init(struct scan_verifier *self, uint64_t timeout)
{
    timeout = timeout > 0 ? MAX(timeout, SHORTEST_TIMEOUT) : 0;
    struct stat program = {0};
    stat("/proc/self/exe", &program);
    *self = (struct scan_verifier){
        .verifier.verify = verify,
        .timeout = timeout,
        .circumstances = timeout + (uint64_t)program.st_mtime,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    list_init(&self->entries);
}

void verifier_clear(struct scan_verifier *self)
{
    LIST_EACH (link, &self->entries)
        free(CONTAINER_OF(link, struct entry, link));
}
