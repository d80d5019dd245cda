/* Standard error: messages, and on a terminal a line of progress that gives way to them. */
#ifndef CLIENT_FORMATS_CONSOLE_H
#define CLIENT_FORMATS_CONSOLE_H

#include <stdbool.h>
#include <stddef.h>

/* One line, after the program's name. Text from files cannot steer the terminal. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* For `return COMPLAIN(...)` in a function that returns whether it succeeded. Whoever finds a
 * failure tells the user, and its callers only pass it up. */
#define COMPLAIN(...) (say(__VA_ARGS__), false)

/* Keeps back what any thread says between these, so that results still being written cannot bury
 * it. Call them while there is only one thread. */
void console_hold(void);
void console_release(void);

/* Call it as often as is handy. A `fraction` of NaN draws no bar. */
__attribute__((format(printf, 2, 3))) void progress_show(double fraction, const char *format, ...);
void progress_clear(void);

_Noreturn void out_of_memory(void);

/* Ends the program that way if an allocation failed. */
__attribute__((returns_nonnull)) void *must(void *allocation);

/* Zeroed. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);

#endif
