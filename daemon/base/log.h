/* Lines for the operator, on standard error. Any thread may log, and none waits for the reader:
 * lines that it has no room for are counted and dropped. */
#ifndef DAEMON_BASE_LOG_H
#define DAEMON_BASE_LOG_H

__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

#define log_warning(...) log_line("warning: " __VA_ARGS__)
#define log_error(...) log_line("error: " __VA_ARGS__)

#endif
