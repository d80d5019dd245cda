/* gzip, of any number of members, as bgzip and `cat` make them. */
#ifndef CLIENT_FORMATS_GZIP_H
#define CLIENT_FORMATS_GZIP_H

#include "client/formats/input.h"

#define GZIP_MAGIC "\x1f\x8b\x08"

struct decoder *gzip_decoder(void);

#endif
