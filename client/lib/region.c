#include "client/lib/region.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define REGION_SIZE ((size_t)64 << 20)
/* Fresh shared pages are slow, so a connection that moves less is quicker without them. */
#define WORTHWHILE_BYTES ((uint64_t)32 << 20)
#define MAX_BLOCKS 256
/* More than a socket queues. Anyone on the host can keep the mailbox full. */
#define MAX_DATAGRAMS 4096

struct block {
    size_t offset, size;
    uint64_t request_id;
};

void region_offer(struct client_region *region, uint64_t max_size)
{
    region->size = MIN(max_size, REGION_SIZE);
    region->state = max_size > 0 ? REGION_OFFERED : REGION_ABSENT;
}

void region_close(struct client_region *region)
{
    if (region->state == REGION_ASKED)
        close(region->mailbox);
    if (region_size(region) > 0)
        munmap(region->bytes, region->size);
    free(region->blocks);
    free(region->counts);
    *region = (struct client_region){0};
}

/* ---- Getting it ---- */

bool region_is_due(const struct client_region *region, uint64_t bytes)
{
    return region->state == REGION_OFFERED && bytes >= MIN_SHARED_BYTES &&
           region->moved + bytes >= WORTHWHILE_BYTES;
}

/* What a server on this host would call our end of the socket, or 0 if it is on another. */
static uint32_t local_id(int socket)
{
    struct endpoint ours, theirs;
    if (!endpoint_of_socket(&ours, socket) || !endpoint_of_peer(&theirs, socket) ||
        !endpoint_is_loopback(&theirs))
        return 0;
    return ours.any.sa_family == AF_UNIX ? (uint32_t)getpid() : endpoint_port(&ours);
}

/* Returns a socket that is bound to a random name, or -1. */
static int open_mailbox(uint8_t name[WIRE_NAME_SIZE])
{
    if (getrandom(name, WIRE_NAME_SIZE, GRND_NONBLOCK) != WIRE_NAME_SIZE)
        return -1;
    const struct endpoint address = endpoint_of_share(name);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, &address.any, address.size) == 0)
        return fd;
    close(fd);
    return -1;
}

bool region_ask(struct client_region *region, int socket, Knnd__Share *share)
{
    share->size = region->size;
    share->peer = local_id(socket);
    region->mailbox = share->peer != 0 ? open_mailbox(share->name.data) : -1;
    region->state = region->mailbox >= 0 ? REGION_ASKED : REGION_ABSENT;
    return region->state == REGION_ASKED;
}

/* Takes a datagram, and sets `fd` to its first descriptor or -1; the kernel closes any others.
 * Returns false if there is none. */
static bool receive_fd(int mailbox, int *fd)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct msghdr message = {
        .msg_iov = &(struct iovec){&(char){0}, 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_LEN(sizeof *fd),
    };
    if (recvmsg(mailbox, &message, MSG_CMSG_CLOEXEC) < 0)
        return false;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *fd = -1;
    if (rights != NULL && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(rights), sizeof *fd);
    return true;
}

/* The seals come first, because only memory has them: reading any other file might block. */
static bool is_genuine(int fd, size_t size, ProtobufCBinaryData proof)
{
    struct stat status;
    uint8_t start[WIRE_PROOF_SIZE];
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(fd, &status) == 0 &&
           (uint64_t)status.st_size == size && pread(fd, start, sizeof start, 0) == sizeof start &&
           proof.len == sizeof start && memcmp(start, proof.data, sizeof start) == 0;
}

/* The server sent its datagram before its reply, so there is no need to wait for it. */
static void *map_genuine(int mailbox, size_t size, ProtobufCBinaryData proof)
{
    void *bytes = MAP_FAILED;
    for (int fd, nth = 0; bytes == MAP_FAILED && nth < MAX_DATAGRAMS && receive_fd(mailbox, &fd);
         nth++) {
        if (fd < 0)
            continue;
        if (is_genuine(fd, size, proof))
            bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        close(fd);
    }
    return bytes;
}

void region_accept(struct client_region *region, const Knnd__Reply *reply)
{
    void *bytes = reply->body_case == KNND__REPLY__BODY_REGION
                      ? map_genuine(region->mailbox, region->size, reply->region->proof)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        region_close(region);
        return;
    }
    close(region->mailbox);
    region->state = REGION_MAPPED;
    region->bytes = bytes;
    region->process = getpid();
    region->blocks = malloc(MAX_BLOCKS * sizeof *region->blocks);
    if (region->blocks == NULL || madvise(bytes, region->size, MADV_DONTFORK) != 0)
        region_close(region);
}

/* ---- Lending it ---- */

size_t region_size(const struct client_region *region)
{
    return region->state == REGION_MAPPED && region->process == getpid() ? region->size : 0;
}

bool region_is_lost(const struct client_region *region)
{
    return region->block_count > 0 && region_size(region) == 0;
}

bool region_find(const struct client_region *region, size_t size, size_t *offset)
{
    size_t start = 0;
    for (size_t i = 0; i < region->block_count && region->blocks[i].offset < start + size; i++)
        start = roundup(region->blocks[i].offset + region->blocks[i].size, BLOCK_ALIGNMENT);
    *offset = start;
    return region->block_count < MAX_BLOCKS && start + size <= region->size;
}

void region_lend(struct client_region *region, uint64_t request_id, size_t offset, size_t size)
{
    size_t at = region->block_count++;
    for (; at > 0 && region->blocks[at - 1].offset > offset; at--)
        region->blocks[at] = region->blocks[at - 1];
    region->blocks[at] = (struct block){offset, size, request_id};
}

void region_reclaim(struct client_region *region, uint64_t request_id)
{
    size_t kept = 0;
    for (size_t i = 0; i < region->block_count; i++) {
        if (region->blocks[i].request_id != request_id)
            region->blocks[kept++] = region->blocks[i];
    }
    region->block_count = kept;
}

static bool span_is_within(struct wire_span span, struct wire_span room)
{
    uint64_t skipped = span.offset - room.offset;
    return span.offset % BLOCK_ALIGNMENT == 0 && skipped <= room.size &&
           span.size <= room.size - skipped;
}

static bool copy_counts(struct client_region *region, ProtobufCBinaryData *counts)
{
    if (counts->len > region->counts_capacity) {
        uint8_t *grown = realloc(region->counts, counts->len);
        if (grown == NULL)
            return false;
        region->counts = grown;
        region->counts_capacity = counts->len;
    }
    if (counts->len > 0)
        counts->data = memcpy(region->counts, counts->data, counts->len);
    return true;
}

int region_resolve(struct client_region *region, struct wire_span room, Knnd__Neighbours *message)
{
    ProtobufCBinaryData *arrays[WIRE_ARRAYS] = {&message->counts, &message->ids, &message->labels,
                                                &message->distances, &message->keys};
    struct wire_span spans[WIRE_ARRAYS];
    if (message->shared.len != sizeof spans || room.size == 0)
        return EPROTO;
    memcpy(spans, message->shared.data, sizeof spans);
    for (size_t i = 0; i < WIRE_ARRAYS; i++) {
        if (arrays[i]->len > 0 || (spans[i].size > 0 && !span_is_within(spans[i], room)))
            return EPROTO;
        if (spans[i].size > 0)
            *arrays[i] = (ProtobufCBinaryData){spans[i].size, region->bytes + spans[i].offset};
    }
    return copy_counts(region, &message->counts) ? 0 : ENOMEM;
}
