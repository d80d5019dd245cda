#include "daemon/base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/lines.h"

/* A line of the membership is NUMBER:CONTROLLERS:GROUP. Version 2 names no controller. */
static const struct hierarchy {
    const char *controllers, *folder, *file;
} hierarchies[] = {
    {"::", "", "memory.max"},
    {":memory:", "/memory", "memory.limit_in_bytes"},
};

static uint64_t read_limit(const char *path)
{
    struct lines lines;
    struct error ignored;
    const char *line = lines_open(&lines, path, &ignored) ? lines_next(&lines) : NULL;
    uint64_t limit = line != NULL ? strtoull(line, NULL, 10) : 0; /* "max" reads as 0 too */
    lines_close(&lines);
    return limit != 0 ? limit : UINT64_MAX;
}

/* Cuts `group` short as it climbs. A container may see only the top of its path. */
static uint64_t least_limit(const char *root, const struct hierarchy *hierarchy, char *group)
{
    uint64_t least = UINT64_MAX;
    for (char *end = strchr(group, '\0'); end != NULL; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        *end = '\0';
        snprintf(path, sizeof path, "%s%s%s/%s", root, hierarchy->folder, group, hierarchy->file);
        uint64_t limit = read_limit(path);
        least = MIN(least, limit);
    }
    return least;
}

static uint64_t limit_of(const char *root, char *line)
{
    char *rest = line + strcspn(line, ":");
    for (size_t i = 0; i < sizeof hierarchies / sizeof *hierarchies; i++) {
        size_t length = strlen(hierarchies[i].controllers);
        if (strncmp(rest, hierarchies[i].controllers, length) == 0)
            return least_limit(root, &hierarchies[i], rest + length);
    }
    return UINT64_MAX;
}

uint64_t cgroup_memory_limit(const char *membership, const char *root)
{
    struct lines lines;
    struct error ignored;
    uint64_t least = UINT64_MAX;
    bool is_open = lines_open(&lines, membership, &ignored);
    for (char *line; is_open && (line = lines_next(&lines)) != NULL;) {
        uint64_t limit = limit_of(root, line);
        least = MIN(least, limit);
    }
    lines_close(&lines);
    return least;
}
