#include "daemon/server/net/stream.h"

#include <errno.h>
#include <linux/sockios.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define RECORD SSL3_RT_MAX_PLAIN_LENGTH
#define READ_AHEAD ((size_t)64 << 10)
/* Bytes that are enough to tell a TLS record's header from a frame's. */
#define OPENING 4
/* OpenSSL would set aside whatever a ClientHello claims, up to 128 KiB. Real ones are under 2. */
#define MAX_CLIENT_HELLO (8 << 10)

static const char long_hello[] = "its ClientHello is too long, or is not in one record";

static void set_low_water(const struct stream *stream, int bytes)
{
    setsockopt(stream->fd, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

void stream_init(struct stream *stream, int fd, SSL_CTX *context)
{
    *stream = (struct stream){.fd = fd, .context = context};
    if (context != NULL)
        set_low_water(stream, OPENING);
}

bool stream_is_open(const struct stream *stream)
{
    return stream->context == NULL && (stream->tls == NULL || SSL_is_init_finished(stream->tls));
}

bool stream_is_uncertified(const struct stream *stream)
{
    const SSL_CTX *context = stream->tls != NULL ? SSL_get_SSL_CTX(stream->tls) : stream->context;
    return context == NULL || SSL_CTX_get_verify_mode(context) == SSL_VERIFY_NONE;
}

void stream_enable_read_ahead(struct stream *stream)
{
    if (stream->tls == NULL)
        return;
    SSL_set_default_read_buffer_len(stream->tls, READ_AHEAD);
    SSL_set_read_ahead(stream->tls, 1);
}

static ssize_t outcome_of_call(ssize_t size)
{
    return size >= 0 ? size : errno == EAGAIN || errno == EINTR ? STREAM_WAIT : STREAM_BROKEN;
}

static ssize_t give_up_tls(struct stream *stream, const char *problem)
{
    ERR_clear_error(); /* or this thread's next connection would get the blame */
    SSL_free(stream->tls);
    stream->tls = NULL;
    stream->wants_write = false;
    stream->problem = problem;
    return STREAM_BAD_TLS;
}

/* ---- Reading ---- */

/* A greeting's length may start as a record does, but it ends in two zeros. */
static bool is_record(const uint8_t opening[OPENING])
{
    return opening[0] == SSL3_RT_HANDSHAKE && opening[1] == SSL3_VERSION_MAJOR &&
           (opening[2] != 0 || opening[3] != 0);
}

static void on_message(int is_ours, int version, int type, const void *message, size_t size,
                       SSL *tls, void *context)
{
    struct stream *stream = context;
    const uint8_t *bytes = message;
    (void)version, (void)tls;
    if (type == SSL3_RT_HANDSHAKE && size > MAX_CLIENT_HELLO && bytes[0] == SSL3_MT_CLIENT_HELLO)
        stream->problem = long_hello;
    /* OpenSSL would decline each time, until the socket was full of its alerts. */
    if (is_ours && type == SSL3_RT_ALERT && bytes[1] == SSL_AD_NO_RENEGOTIATION)
        stream->problem = "it tried to renegotiate";
}

/* Returns a positive number if the handshake may begin. */
static ssize_t start_tls(struct stream *stream)
{
    uint8_t opening[OPENING];
    ssize_t size = outcome_of_call(recv(stream->fd, opening, sizeof opening, MSG_PEEK));
    if (size <= 0)
        return size;
    set_low_water(stream, 1);

    if (size < OPENING || !is_record(opening)) {
        size = STREAM_NOT_TLS;
    } else if ((stream->tls = SSL_new(stream->context)) == NULL ||
               !SSL_set_fd(stream->tls, stream->fd)) {
        size = give_up_tls(stream, tls_problem());
    } else {
        SSL_set_msg_callback(stream->tls, on_message);
        SSL_set_msg_callback_arg(stream->tls, stream);
        SSL_set_accept_state(stream->tls);
    }
    SSL_CTX_free(stream->context);
    stream->context = NULL;
    return size;
}

/* This compares the state's name, as its number changes in OpenSSL 3.2, under the same soname. */
static bool is_reading_hello(const SSL *tls)
{
    return strcmp(SSL_state_string(tls), "TRCH") == 0;
}

/* As tls_problem(), but it says what was wrong with the peer's certificate, if that was the
 * cause. */
static const char *tls_peer_problem(const SSL *tls)
{
    const char *problem = tls_problem();
    long verdict = SSL_get_verify_result(tls);
    return verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : problem;
}

static ssize_t read_tls(struct stream *stream, void *buffer, size_t size)
{
    size_t got = 0;
    int status = SSL_get_error(stream->tls, SSL_read_ex(stream->tls, buffer, size, &got));
    /* OpenSSL takes whole records, so it waits in this state only for a hello that spans several.
     * That may also be a second one: after a retry, or to renegotiate. */
    if (status == SSL_ERROR_WANT_READ && is_reading_hello(stream->tls))
        stream->problem = long_hello;
    if (stream->problem != NULL)
        return give_up_tls(stream, stream->problem);

    stream->wants_write = status == SSL_ERROR_WANT_WRITE;
    switch (status) {
    case SSL_ERROR_NONE:
        stream->has_buffered = SSL_has_pending(stream->tls);
        /* A small record is mostly a lone request. If not, the next poll tells. */
        stream->is_drained = !stream->has_buffered && got < MIN(size, RECORD);
        return (ssize_t)got;
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
        return STREAM_WAIT;
    case SSL_ERROR_ZERO_RETURN:
        return STREAM_END;
    case SSL_ERROR_SSL:
        return give_up_tls(stream, tls_peer_problem(stream->tls));
    default:
        ERR_clear_error();
        return STREAM_BROKEN;
    }
}

ssize_t stream_read(struct stream *stream, void *buffer, size_t size)
{
    stream->is_drained = true;
    stream->has_buffered = false;
    ssize_t got = stream->context != NULL ? start_tls(stream) : 1;
    if (got <= 0)
        return got;
    if (stream->tls != NULL)
        return read_tls(stream, buffer, size);
    got = outcome_of_call(recv(stream->fd, buffer, size, 0));
    stream->is_drained = got < (ssize_t)size;
    return got;
}

size_t stream_unread(const struct stream *stream)
{
    int size = 0;
    ioctl(stream->fd, FIONREAD, &size);
    return (size_t)size;
}

/* ---- Writing ---- */

/* Returns the next record's bytes, from `offset` in the first piece: in place if that piece can
 * fill it, or else gathered, so that small replies share a record and a system call. */
static struct iovec next_record(const struct iovec *piece, const struct iovec *end, size_t offset,
                                uint8_t gathered[RECORD])
{
    if (piece->iov_len - offset >= RECORD)
        return (struct iovec){(uint8_t *)piece->iov_base + offset, RECORD};
    size_t size = 0;
    for (; piece < end && size < RECORD; piece++, offset = 0) {
        size_t part = MIN(piece->iov_len - offset, RECORD - size);
        memcpy(gathered + size, (uint8_t *)piece->iov_base + offset, part);
        size += part;
    }
    return (struct iovec){gathered, size};
}

static ssize_t write_tls(struct stream *stream, const struct iovec *piece, const struct iovec *end)
{
    uint8_t gathered[RECORD];
    size_t total = 0, offset = 0, written;
    while (piece < end) {
        struct iovec record = next_record(piece, end, offset, gathered);
        if (!SSL_write_ex(stream->tls, record.iov_base, record.iov_len, &written)) {
            bool is_full = SSL_get_error(stream->tls, 0) == SSL_ERROR_WANT_WRITE;
            ERR_clear_error();
            return !is_full ? STREAM_BROKEN : total > 0 ? (ssize_t)total : STREAM_WAIT;
        }
        total += written;
        for (offset += written; piece < end && offset >= piece->iov_len; piece++)
            offset -= piece->iov_len;
    }
    return (ssize_t)total;
}

ssize_t stream_write(struct stream *stream, const struct iovec *pieces, unsigned count)
{
    if (stream->problem != NULL)
        return STREAM_BROKEN;
    if (stream->tls != NULL)
        return write_tls(stream, pieces, pieces + count);
    const struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    return outcome_of_call(sendmsg(stream->fd, &message, MSG_NOSIGNAL));
}

size_t stream_unsent(const struct stream *stream)
{
    int size = 0;
    ioctl(stream->fd, SIOCOUTQNSD, &size);
    return (size_t)size;
}

bool stream_end(struct stream *stream)
{
    /* If the socket has no room for TLS's close_notify, it is not sent. */
    if (stream->tls != NULL && SSL_shutdown(stream->tls) < 0)
        ERR_clear_error();
    return shutdown(stream->fd, SHUT_WR) == 0;
}

void stream_close(struct stream *stream)
{
    SSL_free(stream->tls);
    SSL_CTX_free(stream->context);
    close(stream->fd);
}
