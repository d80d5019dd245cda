#include "client/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/base/console.h"
#include "client/cli/litter.h"

static bool failed(const struct output *output)
{
    return COMPLAIN("%s: %s", output->name, strerror(errno));
}

/* The folder's real path, and then `last` or else the path's own last part; or NULL. */
static char *beside(const char *path, const char *last)
{
    char *copy = must(strdup(path)), *joined = NULL;
    char *folder = realpath(dirname(copy), NULL);
    const char *slash = strrchr(path, '/');
    if (last == NULL)
        last = slash != NULL ? slash + 1 : path;
    if (folder != NULL && asprintf(&joined, "%s/%s", folder, last) < 0)
        out_of_memory();
    free(folder);
    free(copy);
    return joined;
}

/* Follows links, so that it is their target that gets replaced. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    return real != NULL ? real : beside(path, NULL);
}

bool is_standard_output(const char *path)
{
    return path != NULL && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ||
                            strcmp(path, "/dev/fd/1") == 0);
}

/* A descriptor's name counts too, even if it leads to a file: that is the shell's to truncate. */
bool is_stream(const char *path)
{
    static const char *const streams[] = {"/dev/std", "/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < sizeof streams / sizeof *streams; i++) {
        if (strstr(path, streams[i]) == path)
            return true;
    }
    struct stat status;
    return strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

bool same_file(const char *first, const char *second)
{
    if (first == NULL || second == NULL || is_stream(first) || is_stream(second))
        return false;
    char *a = resolve(first), *b = resolve(second);
    bool same = a != NULL && b != NULL && strcmp(a, b) == 0;
    free(a);
    free(b);
    return same;
}

static mode_t mode_for(const char *path)
{
    struct stat status;
    mode_t mask = umask(0);
    umask(mask);
    return stat(path, &status) == 0 ? status.st_mode & 0777 : 0666 & ~mask;
}

static bool open_draft(struct output *output)
{
    output->path = resolve(output->name);
    if (output->path == NULL || (access(output->path, W_OK) != 0 && errno != ENOENT))
        return failed(output);
    char *draft = must(beside(output->path, ".knn-XXXXXX"));
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0) {
        failed(output);
        free(draft);
        return false;
    }
    litter_add(output->draft = draft);
    fchmod(fd, mode_for(output->path));
    output->file = must(fdopen(fd, "w"));
    return true;
}

bool output_open(struct output *output, const char *path)
{
    *output = (struct output){.name = path};
    if (is_standard_output(path)) {
        *output = (struct output){.file = stdout, .name = "standard output"};
        return true;
    }
    if (!is_stream(path))
        return open_draft(output);
    output->file = fopen(path, "ae");
    return output->file != NULL || failed(output);
}

bool output_flush(struct output *output)
{
    return output->file == NULL || (fflush(output->file) == 0 && !ferror(output->file)) ||
           failed(output);
}

static void forget_draft(struct output *output)
{
    litter_forget(output->draft);
    free(output->draft);
    output->draft = NULL;
}

bool output_finish(struct output *output)
{
    if (output->draft == NULL)
        return output_flush(output);
    int closed = fclose(output->file); /* a network's file system may fail only now */
    output->file = NULL;
    return closed == 0 || failed(output);
}

bool output_publish(struct output *output)
{
    if (output->draft == NULL)
        return true;
    if (rename(output->draft, output->path) != 0)
        return failed(output);
    forget_draft(output);
    return true;
}

void output_close(struct output *output)
{
    if (output->file != NULL && output->file != stdout)
        fclose(output->file);
    if (output->draft != NULL) {
        unlink(output->draft);
        forget_draft(output);
    }
    free(output->path);
}
