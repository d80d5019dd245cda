#include "daemon/engine/selftest/verifier.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/engine/opencl/disk_cache.h"
#include "daemon/engine/selftest/trial.h"

/* A trial's timeout includes the compiler's time, which can be minutes on a slow host. */
#define SHORTEST_TIMEOUT (300 * SECOND)

/* A verdict as it is stored. */
struct verdict {
    uint64_t outcome;
    /* Another build of knnd, or another timeout, gives what failed a new trial. */
    uint64_t circumstances;
    int64_t warming_up; /* the process that began a warm-up and has not finished it, or 0 */
};

/* A variant that some thread is verifying, or of which this process knows more than the disk. */
struct verifier_entry {
    struct list link;
    uint64_t key;
    bool is_busy;
    enum outcome outcome; /* OUTCOME_NONE, if the disk knows best */
    bool has_run;         /* each of its kernels, in this process */
    uint64_t evictions;   /* of its device's programs, by then */
};

/* One call of verify(). */
struct verification {
    const struct scan_verifier *self;
    struct device *device;
    const struct variant *variant;
    struct verifier_entry *entry;
    struct error *error;
};

/* ---- Verdicts ---- */

static bool is_final(enum outcome outcome)
{
    return outcome >= OUTCOME_PASSED && outcome != OUTCOME_ABORTED;
}

/* Our own number was an earlier process's, as in a container. */
static bool has_ended(pid_t process)
{
    return process == getpid() || kill(process, 0) != 0;
}

static enum outcome load(const struct scan_verifier *self, uint64_t key)
{
    struct verdict verdict;
    if (!disk_cache_read(CACHED_VERDICT, key, &verdict, sizeof verdict) ||
        verdict.outcome >= OUTCOMES)
        return OUTCOME_NONE;
    bool is_outdated =
        verdict.outcome > OUTCOME_PASSED && verdict.circumstances != self->circumstances;
    bool is_in_doubt = verdict.warming_up > 0 && has_ended((pid_t)verdict.warming_up);
    return is_outdated || is_in_doubt ? OUTCOME_UNFINISHED : (enum outcome)verdict.outcome;
}

static bool save(const struct scan_verifier *self, uint64_t key, enum outcome outcome)
{
    const struct verdict verdict = {outcome, self->circumstances, 0};
    return disk_cache_save(CACHED_VERDICT, key, &verdict, sizeof verdict);
}

static void note_warm_up(const struct scan_verifier *self, uint64_t key)
{
    const struct verdict verdict = {OUTCOME_PASSED, self->circumstances, getpid()};
    disk_cache_save(CACHED_VERDICT, key, &verdict, sizeof verdict);
}

static void remember(const struct verification *check, enum outcome outcome)
{
    bool is_saved = save(check->self, check->entry->key, outcome);
    check->entry->outcome = is_saved && outcome != OUTCOME_UNFINISHED ? OUTCOME_NONE : outcome;
}

static bool refuse(const struct verification *check, enum outcome outcome)
{
    static const char *const reasons[OUTCOMES] = {
        [OUTCOME_UNFINISHED] = "the device failed, or the trial was killed",
        [OUTCOME_WRONG] = "it disagreed with a plain scan",
        [OUTCOME_CRASHED] = "it crashed",
        [OUTCOME_HUNG] = "it hung (--device-timeout)",
        [OUTCOME_ABORTED] = "it aborted, perhaps for want of memory or on a damaged cache",
    };
    const struct device_info *info = &check->device->info;
    struct cached_path file;
    bool is_on_disk = is_final(outcome) && check->entry->outcome == OUTCOME_NONE &&
                      disk_cache_locate(&file, CACHED_VERDICT, check->entry->key);
    const char *advice = is_on_disk          ? "remove "
                         : is_final(outcome) ? "restart knnd"
                                             : "repeat the request or the start";
    return FAIL(check->error, ERROR_UNSUPPORTED,
                "the driver %.40s %.24s failed its trial of %s on %.48s: %s. To try again, %s%s",
                info->platform_name, info->driver_version, variant_name(check->variant).text,
                info->name, reasons[outcome], advice, is_on_disk ? file.file : "");
}

/* ---- Trials ---- */

static enum outcome try_here(const struct verification *check, bool is_warm_up)
{
    enum outcome outcome = variant_try(check->device, check->variant, is_warm_up, check->error);
    if (outcome == OUTCOME_PASSED) {
        check->entry->has_run = true;
        check->entry->evictions = program_cache_evictions(check->device->programs);
    }
    return outcome;
}

static enum outcome try_isolated(const struct verification *check)
{
    enum outcome outcome = subprocess_try(check->device, check->variant, check->self->timeout);
    if (outcome == OUTCOME_UNFINISHED)
        error_set(check->error, ERROR_DEVICE,
                  "the device failed in a trial of %s, or that was killed",
                  variant_name(check->variant).text);
    return outcome;
}

static bool conclude(const struct verification *check, enum outcome outcome)
{
    remember(check, outcome);
    return outcome == OUTCOME_PASSED || (is_final(outcome) && refuse(check, outcome));
}

/* If this trial is cut short too, the next start makes none, and so can serve everything else. That
 * stores no verdict, for the device may be at fault. The note is for this very device: if it takes
 * only one process, no other daemon's trial can be under way there. */
static bool judge_suspect_here(const struct verification *check)
{
    uint64_t note = ~check->entry->key + check->device->info.pci_address;
    if (load(check->self, note) == OUTCOME_UNFINISHED) {
        save(check->self, note, OUTCOME_NONE);
        check->entry->outcome = OUTCOME_CRASHED;
        return refuse(check, OUTCOME_CRASHED);
    }
    save(check->self, note, OUTCOME_UNFINISHED);
    enum outcome outcome = try_here(check, false);
    if (outcome != OUTCOME_UNFINISHED)
        save(check->self, note, OUTCOME_NONE);
    return outcome != OUTCOME_NONE && conclude(check, outcome);
}

static bool judge(const struct verification *check)
{
    const struct verifier_entry *entry = check->entry;
    enum outcome known =
        entry->outcome != OUTCOME_NONE ? entry->outcome : load(check->self, entry->key);
    if (is_final(known))
        return known == OUTCOME_PASSED || refuse(check, known);
    if (!driver_cache_has_room(&check->device->info, check->error))
        return false;

    /* If the device failed in this process's own trial, that has done its harm already. */
    bool is_suspect = known == OUTCOME_UNFINISHED && entry->outcome == OUTCOME_NONE;
    /* Without a note on disk, what ends this start would end every one. ERROR_DEVICE does too. */
    bool must_survive = is_suspect || !save(check->self, entry->key, OUTCOME_UNFINISHED);
    enum outcome outcome =
        must_survive || !check->device->info.gpu ? try_isolated(check) : OUTCOME_NONE;
    if (outcome == OUTCOME_ABORTED || (outcome == OUTCOME_UNFINISHED && must_survive))
        return refuse(check, outcome); /* and the note stays */
    if (outcome != OUTCOME_NONE)
        return conclude(check, outcome);

    /* The daemon must do where no subprocess can, too, as on a GPU that takes only one process. */
    if (is_suspect)
        return judge_suspect_here(check);
    outcome = try_here(check, false);
    return (outcome != OUTCOME_NONE || known == OUTCOME_NONE) && conclude(check, outcome);
}

/* PoCL compiles or loads a kernel at its first launch, and ends the process if it then lacks room
 * or a descriptor. That must not be left to a query. */
static bool warm_up(const struct verification *check)
{
    const struct device *device = check->device;
    const struct verifier_entry *entry = check->entry;
    if (!device->info.keeps_binaries ||
        (entry->has_run && entry->evictions == program_cache_evictions(device->programs)))
        return true;
    /* Kernels that have run may still be in memory, and need no room. If not, compiling asks. */
    if (!entry->has_run && !driver_cache_has_room(&device->info, check->error))
        return false;

    note_warm_up(check->self, entry->key);
    enum outcome outcome = try_here(check, true);
    /* An error is no reason to doubt what has passed. */
    return conclude(check, outcome == OUTCOME_WRONG ? OUTCOME_WRONG : OUTCOME_PASSED) &&
           outcome == OUTCOME_PASSED;
}

/* With the lock held. */
static struct verifier_entry *find(struct scan_verifier *self, uint64_t key)
{
    LIST_EACH (link, &self->entries) {
        struct verifier_entry *entry = CONTAINER_OF(link, struct verifier_entry, link);
        if (entry->key == key)
            return entry;
    }
    return NULL;
}

/* Takes a key's entry, after any other thread that has it. Returns NULL if memory is short. */
static struct verifier_entry *take(struct scan_verifier *self, uint64_t key)
{
    pthread_mutex_lock(&self->lock);
    struct verifier_entry *entry;
    while ((entry = find(self, key)) != NULL && entry->is_busy)
        pthread_cond_wait(&self->changed, &self->lock);
    if (entry == NULL && (entry = malloc(sizeof *entry)) != NULL) {
        *entry = (struct verifier_entry){.key = key};
        list_append(&self->entries, &entry->link);
    }
    if (entry != NULL)
        entry->is_busy = true;
    pthread_mutex_unlock(&self->lock);
    return entry;
}

static void give_back(struct scan_verifier *self, struct verifier_entry *entry)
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
    struct verifier_entry *entry = take(self, variant_key(device, variant));
    if (entry == NULL)
        return error_no_memory(error);
    const struct verification check = {self, device, variant, entry, error};
    bool ok = judge(&check) && warm_up(&check);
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
        free(CONTAINER_OF(link, struct verifier_entry, link));
}
