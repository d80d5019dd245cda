/* Output files. Each is written under a temporary name and renamed on success, so that it appears
 * whole or not at all. Failures are reported. */
#ifndef CLIENT_CLI_OUTPUT_H
#define CLIENT_CLI_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

/* Zeroed is no output, which all but output_open() accept. */
struct output_file {
    FILE *file;
    const char *name;
    /* These are NULL for standard output, a pipe or a device, which are written directly. */
    char *path, *temporary;
};

enum output_type {
    OUTPUT_CSV,
    OUTPUT_NPY,
    OUTPUT_OTHER,
};

/* Returns the format that the file's name implies, if that is not the output's type. Returns NULL
 * otherwise, and for a stream or a NULL path. */
const char *output_conflicting_format(const char *path, enum output_type type);

/* "-" is standard output. A regular file gets tabs for CSV's commas if it is named .tsv, and is
 * compressed if it is named .gz. Close it even if this fails. */
bool output_open(struct output_file *output, const char *path);

/* Flushes, and returns whether every write so far has succeeded. */
bool output_flush(struct output_file *output);

/* Ends the writing: the last step that is at all likely to fail. */
bool output_finish(struct output_file *output);

/* Gives a finished file its name. */
bool output_publish(struct output_file *output);

/* A file that was not published is removed when the program ends. */
void output_close(struct output_file *output);

/* The path may be NULL. */
bool is_standard_output(const char *path);

/* Whether the path is "-", a pipe, a device or the like, and so not a file to open twice or
 * replace. */
bool is_stream(const char *path);

/* Whether two paths, which may be NULL and need not exist, name one regular file. */
bool same_file(const char *first, const char *second);

/* Registers a file or an empty folder for removal when the program ends, even by a signal. The last
 * one registered is removed first. */
void temporary_register(const char *path);

#endif
