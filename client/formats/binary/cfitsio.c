#include "client/formats/binary/cfitsio.h"

#include <dlfcn.h>

#include "client/formats/console.h"

#define QUOTE(word) #word
/* The long names are macros for the symbols. */
#define EXPAND(macro) QUOTE(macro)

const struct cfitsio *cfitsio_load(void)
{
    static struct cfitsio functions;
    void *library = dlopen("libcfitsio.so." EXPAND(CFITSIO_SONAME), RTLD_LAZY);
    bool ok = library != NULL;
#define FIND(name) ok = ok && (functions.name = dlsym(library, EXPAND(name))) != NULL;
    CFITSIO_FUNCTIONS(FIND)
    if (!ok)
        say("FITS files need the cfitsio library: %s", dlerror());
    return ok ? &functions : NULL;
}
