#include "daemon/store/disk.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool disk_is_full(void)
{
    return errno == ENOSPC || errno == EDQUOT;
}

void disk_explain(struct error *error)
{
    const char *reason = errno == ENOSPC   ? "the disk is full"
                         : errno == EDQUOT ? "the disk is full, as far as this user's quota goes"
                         : errno == EFBIG  ? "it would pass the limit on the size of a file"
                                           : strerror(errno);
    error_set(error, ERROR_STORAGE, "%s", reason);
}

bool disk_read(int fd, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
        if (count < 0)
            return DISK_FAIL(error, "cannot read the file");
        if (count == 0)
            return FAIL(error, ERROR_STORAGE, "the file was truncated while it was being read");
        done += (size_t)count;
    }
    return true;
}

bool disk_write(int fd, const void *bytes, size_t size, uint64_t offset, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done)));
        if (count == 0)
            errno = ENOSPC;
        if (count <= 0)
            return DISK_FAIL(error, "cannot write the file");
        done += (size_t)count;
    }
    return true;
}

int disk_sync(int fd)
{
    return (int)TEMP_FAILURE_RETRY(fsync(fd));
}
