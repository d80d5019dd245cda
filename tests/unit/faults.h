/* Makes a chosen call of the C library fail. The linker's --wrap sends the program's own calls
 * here, and no library's. */
#ifndef TESTS_UNIT_FAULTS_H
#define TESTS_UNIT_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>

extern struct faults {
    const char *only;     /* the function whose calls count, or NULL for all */
    atomic_int countdown; /* the call that brings it to 0 fails */
    bool lasting;         /* and so does every later one */
    int reason;           /* its errno */
    bool no_exchange;     /* as on a file system without RENAME_EXCHANGE */
    bool stutter;         /* reads and writes are short, and every other one is interrupted */
} faults;

#endif
