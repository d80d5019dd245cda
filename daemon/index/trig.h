/* The sphere's trigonometry, within a few units in the last place. The C library's last bits vary
 * with its version and the CPU, so replicas would disagree; these are the same on every host. */
#ifndef DAEMON_INDEX_TRIG_H
#define DAEMON_INDEX_TRIG_H

/* Whole quarter turns come off exactly, so that 360 degrees is 0, and each pole is one point. */
void trig_sincos(double degrees, double *sine, double *cosine);

/* In radians, of a value from 0 to 1. A larger value never gives a smaller angle. */
double trig_arcsine(double value);

#endif
