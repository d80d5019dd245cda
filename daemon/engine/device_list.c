#include "daemon/engine/device_list.h"

#include <string.h>

#include "base/log.h"

/* An answer must not depend on which device gives it. */
static bool would_differ(const struct device_info *info, const struct device_info *all,
                         unsigned count)
{
    bool has_better_peer = false;
    for (unsigned i = 0; i < count; i++)
        has_better_peer |= all[i].has_denormals;
    return !info->has_denormals && has_better_peer;
}

static bool add(struct device_list *list, const struct device_info *info, const char *force,
                struct error *error)
{
    if (list->count == MAX_DEVICES)
        return FAIL(error, ERROR_LIMIT, "a daemon uses at most %d devices", MAX_DEVICES);
    if (!strategy_choose(&list->strategies[list->count], info, force, error))
        return false;
    list->devices[list->count] = device_create(info, error);
    if (list->devices[list->count] == NULL)
        return false;
    list->count++;
    if (!info->has_denormals)
        log_warning("%s has no float32 denormals: neighbours nearer than 1e-19 may be wrong, "
                    "where pocl-opencl-icd would find them on the CPU",
                    info->name);
    return true;
}

bool device_list_open(struct device_list *list, const char *const *choices, unsigned count,
                      const char *force, struct error *error)
{
    struct device_info chosen[MAX_LISTED_DEVICES];
    unsigned chosen_count = device_choose(choices, count, chosen, error);
    for (const struct device_info *info = chosen; info < chosen + chosen_count; info++) {
        bool ok = would_differ(info, chosen, chosen_count)
                      ? FAIL(error, ERROR_UNSUPPORTED,
                             "without float32 denormals, it could find the wrong neighbours")
                      : add(list, info, force, error);
        if (!ok && (list->count > 0 || info + 1 < chosen + chosen_count))
            log_warning("leaving out %s: %s", info->name, error->message);
    }
    if (list->count > 0 && !chosen->gpu && strcmp(choices[0], "auto") == 0)
        log_warning(
            "NO GPU FOUND: running on the CPU, which gives the same answers far more slowly");
    return list->count > 0;
}

void device_list_close(struct device_list *list)
{
    while (list->count > 0)
        device_close(list->devices[--list->count]);
}
