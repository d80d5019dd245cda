#ifndef BASE_PAGES_H
#define BASE_PAGES_H

#include <stdlib.h>
#include <sys/mman.h>

#define PAGE ((size_t)4096)
#define HUGE_PAGE ((size_t)2 << 20)

/* Memory to free() that starts on a page, and is in huge ones if it is large; or NULL. */
static inline void *pages_allocate(size_t size)
{
    void *pages;
    if (posix_memalign(&pages, size < HUGE_PAGE ? PAGE : HUGE_PAGE, size) != 0)
        return NULL;
    if (size >= HUGE_PAGE)
        madvise(pages, size, MADV_HUGEPAGE); /* mere advice if refused */
    return pages;
}

#endif
