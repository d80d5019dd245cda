/* cfitsio, loaded only for a FITS file: with the thirty libraries that it needs, it would add
 * milliseconds to every command. */
#ifndef CLIENT_FORMATS_BINARY_CFITSIO_H
#define CLIENT_FORMATS_BINARY_CFITSIO_H

#include <fitsio.h>

#define CFITSIO_FUNCTIONS(X) \
    X(fits_open_diskfile)    \
    X(fits_close_file)       \
    X(fits_movabs_hdu)       \
    X(fits_get_hduaddrll)    \
    X(fits_read_key)         \
    X(fits_ascii_tform)      \
    X(fits_binary_tformll)   \
    X(fits_get_errstatus)

struct cfitsio {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration */
#define CFITSIO_POINTER(name) __typeof__(name) *name;
    CFITSIO_FUNCTIONS(CFITSIO_POINTER)
#undef CFITSIO_POINTER
};

/* Returns NULL, and says why, if it is not installed. */
const struct cfitsio *cfitsio_load(void);

#endif
