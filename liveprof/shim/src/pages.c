#include "pages.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

void *pages_reserve(size_t size) {
    int targets_errno = errno;
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    // With huge pages, touching one byte would make 2 MiB resident.
    if (start != MAP_FAILED) madvise(start, size, MADV_NOHUGEPAGE);
    errno = targets_errno;
    return start == MAP_FAILED ? NULL : start;
}

void pages_clear(void *start, size_t size) {
    // The kernel refuses in a target that called mlockall().
    if (madvise(start, size, MADV_DONTNEED) != 0) memset(start, 0, size);
}
