/* Files with any content under right checksums. It follows docs/storage.md, and shares no code with
 * the daemon. */
#ifndef TESTS_STORED_FORGE_H
#define TESTS_STORED_FORGE_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

static inline void forge_sum(uint8_t *sum, const uint8_t *bytes, size_t size)
{
    uint64_t value = XXH3_64bits(bytes, size);
    memcpy(sum, &value, sizeof value);
}

/* Makes the content's size suit the file's, and every checksum right. */
static inline void forge_seal(uint8_t *file, size_t size)
{
    const size_t header = 128, block = 262144, blocks = (size + block + 7) / (block + 8);
    if (size < header + 8)
        return;
    uint64_t content = size - 8 * blocks;
    uint32_t metadata;
    memcpy(file + 16, &content, sizeof content);
    memcpy(&metadata, file + 108, sizeof metadata);
    forge_sum(file + 112, file + header, MIN(metadata, content - header));
    forge_sum(file + 120, file, 120);
    for (size_t at = 0; at < content; at += block)
        forge_sum(file + content + at / block * 8, file + at, MIN(content - at, block));
}

/* Returns a file in memory, to close. */
static inline int forge_file(const uint8_t *bytes, size_t size)
{
    int fd = memfd_create("stored", MFD_CLOEXEC);
    if (fd < 0 || (size > 0 && write(fd, bytes, size) != (ssize_t)size))
        abort();
    return fd;
}

#endif
