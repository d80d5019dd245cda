#ifndef BASE_CORES_H
#define BASE_CORES_H

/* How many cores this process can keep busy: those that it may run on, within the CPU quota that
 * its control groups had at the first call. */
unsigned cores_available(void);

#endif
