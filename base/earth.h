/* The Earth as a sphere, on which the daemon and its clients convert lengths to angles alike. */
#ifndef BASE_EARTH_H
#define BASE_EARTH_H

/* The mean radius, in metres. */
#define EARTH_RADIUS 6371008.8

#endif
