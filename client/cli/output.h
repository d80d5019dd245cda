#ifndef CLIENT_CLI_OUTPUT_H
#define CLIENT_CLI_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

/* A file that appears, whole, only on success. Failures are reported. */

/* Zeroed is no output, which all but output_open() accept. */
struct output {
    FILE *file;
    const char *name;
    char *path,
        *temporary; /* NULL for standard output, a pipe or a device, which get it as it comes */
};

enum output_type {
    OUTPUT_CSV,
    OUTPUT_NPY,
    OUTPUT_OTHER,
};

/* The format that the file's name promises, if output of that type would not be it. Otherwise NULL,
 * as for a stream, or a path that is NULL. */
const char *output_conflicting_format(const char *path, enum output_type type);

/* "-" is standard output. A regular file gets tabs for CSV's commas if it is named .tsv, and is
 * compressed if it is named .gz. Close it even if this fails. */
bool output_open(struct output *output, const char *path);

/* Whether all that was written so far is safe. */
bool output_flush(struct output *output);

/* Ends the writing: the last step that is at all likely to fail. */
bool output_finish(struct output *output);

/* Gives a finished file its name. */
bool output_publish(struct output *output);

/* Removes it, unless it was published. */
void output_close(struct output *output);

/* The path may be NULL. */
bool is_standard_output(const char *path);

/* Whether it is "-", a pipe, a device or the like, and so not a file to open twice or replace. */
bool is_stream(const char *path);

/* Whether two paths, which may be NULL and need not exist, name one regular file. */
bool same_file(const char *first, const char *second);

/* Temporary files and empty folders that must not outlive the program, even if a signal ends it. */

/* The path is borrowed until it is forgotten. The last one added is the first removed. */
void temporary_register(const char *path);
void temporary_unregister(const char *path);

#endif
