/* knn's standard error: messages, a progress bar on a terminal, and allocation that exits when
 * memory runs out. */
#ifndef CLIENT_FORMATS_CONSOLE_H
#define CLIENT_FORMATS_CONSOLE_H

#include <stdbool.h>
#include <stddef.h>

/* Prints one line, after the program's name. Control characters are replaced, so that text from a
 * file cannot steer the terminal. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Prints an error and yields false, for `return COMPLAIN(...)`. The function that finds a failure
 * tells the user, and its callers only pass it up. */
#define COMPLAIN(...) (say(__VA_ARGS__), false)

/* Messages from any thread are buffered between these calls, so that results still being written
 * cannot bury them. Call both while there is only one thread. */
void console_hold(void);
void console_release(void);

/* Draws the progress line, at most ten times a second. A `fraction` of NaN draws no bar. */
__attribute__((format(printf, 2, 3))) void progress_show(double fraction, const char *format, ...);
void progress_clear(void);

_Noreturn void out_of_memory(void);

/* Returns the allocation, or calls out_of_memory() if it is NULL. */
__attribute__((returns_nonnull)) void *must(void *allocation);

/* calloc() that never returns NULL. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);

#endif
