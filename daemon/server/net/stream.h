/* A connected, non-blocking socket, plain or with TLS. It knows nothing of event loops. */
#ifndef DAEMON_SERVER_NET_STREAM_H
#define DAEMON_SERVER_NET_STREAM_H

#include <sys/uio.h>

#include "daemon/server/net/tls.h"

/* What a read or write returns in place of a size. */
enum {
    STREAM_END = 0,
    STREAM_WAIT = -1, /* for the socket */
    STREAM_BROKEN = -2,
    /* After either of these the stream is plain, so that the rest can be read and discarded. */
    STREAM_NOT_TLS = -3, /* the peer speaks something else, and can be told so */
    STREAM_BAD_TLS = -4, /* `problem` says how; nothing more can be written */
};

struct stream {
    int fd;
    SSL_CTX *context; /* until the peer's first bytes look like a handshake */
    SSL *tls;
    const char *problem;
    bool is_drained;   /* the last read took all there was */
    bool has_buffered; /* TLS holds bytes to read, of which no poll will tell */
    bool wants_write;  /* a read waits for the socket to be writable */
};

/* Takes the socket, and a reference to the context, which is NULL for a plain stream. It must not
 * move once it has been read. */
void stream_init(struct stream *stream, int fd, SSL_CTX *context);

/* Whether the handshake is over. Until then, read and do not write. */
bool stream_is_open(const struct stream *stream);

/* Whether the stream was accepted when no client certificate was required. */
bool stream_is_uncertified(const struct stream *stream);

/* Gives TLS a larger read buffer, which is only for a peer that is authenticated. */
void stream_enable_read_ahead(struct stream *stream);

ssize_t stream_read(struct stream *stream, void *buffer, size_t size);

/* What was not written must be offered again, in any pieces and with any more after it. */
ssize_t stream_write(struct stream *stream, const struct iovec *pieces, unsigned count);

/* How many bytes the socket has received that have not been read. */
size_t stream_unread(const struct stream *stream);

/* How many written bytes TCP has yet to send. */
size_t stream_unsent(const struct stream *stream);

/* Tells the peer that nothing more will be written. */
bool stream_end(struct stream *stream);

void stream_close(struct stream *stream);

#endif
