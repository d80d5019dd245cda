/* Temporary files and empty folders that must not outlive the program, even if a signal ends it. */
#ifndef CLIENT_CLI_LITTER_H
#define CLIENT_CLI_LITTER_H

/* The path is borrowed until it is forgotten. The last one added is the first removed. */
void temporary_register(const char *path);
void temporary_unregister(const char *path);

#endif
