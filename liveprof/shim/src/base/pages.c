#include "base/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MIN_HEADROOM (UINT64_C(2) << 30)
#define WIPE_ON_FORK 18  // MADV_WIPEONFORK, which is newer than the glibc that we build for.

bool pages_have_room(void) {
    struct rlimit whole, data;
    if (getrlimit(RLIMIT_AS, &whole) || getrlimit(RLIMIT_DATA, &data)) return true;
    if (whole.rlim_cur == RLIM_INFINITY && data.rlim_cur == RLIM_INFINITY) return true;
    char sizes[256] = "";
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    bool is_read = file >= 0 && read(file, sizes, sizeof sizes - 1) > 0;
    if (file >= 0) close(file);
    uint64_t whole_pages, data_pages;
    return is_read && sscanf(sizes, "%lu %*u %*u %*u %*u %lu", &whole_pages, &data_pages) == 2 &&
           whole_pages * arch_page_bytes() + MIN_HEADROOM <= whole.rlim_cur &&
           data_pages * arch_page_bytes() + MIN_HEADROOM <= data.rlim_cur;
}

void *pages_reserve(size_t size) {
    int saved_errno = errno;
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    // With huge pages, touching one byte would make 2 MiB resident.
    if (start != MAP_FAILED) madvise(start, size, MADV_NOHUGEPAGE);
    errno = saved_errno;
    return start == MAP_FAILED ? NULL : start;
}

void *pages_reserve_once(void **pointer, size_t size) {
    void *start = ACQUIRE(*pointer);
    if (LIKELY(start)) return start;
    if ((start = pages_reserve(size)) && !CAS(*pointer, NULL, start)) pages_release(start, size);
    return ACQUIRE(*pointer);
}

void pages_release(void *start, size_t size) {
    if (start) munmap(start, size);
}

void pages_replace(void *start, size_t size) {
    // This goes past libc, because a sanitizer would take its mmap() for a racing write.
    syscall(SYS_mmap, start, size, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
    madvise(start, size, MADV_NOHUGEPAGE);
}

void pages_wipe_on_fork(void *start, size_t size) {
    uintptr_t first_page = PAGE_START(start);
    madvise((void *)first_page, (uintptr_t)start + size - first_page, WIPE_ON_FORK);
}

void pages_clear(void *start, size_t size) {
    // The kernel refuses in a target that called mlockall().
    if (madvise(start, size, MADV_DONTNEED) != 0) memset(start, 0, size);
}

// This passes the page as a signal mask, with an invalid `how` of -1. The kernel reads the mask
// before it rejects the call, so only an unreadable address gives EFAULT.
bool is_readable(const void *address) {
    uintptr_t page = (uintptr_t)address / MIN_PAGE_BYTES * MIN_PAGE_BYTES;
    return page && arch_syscall(SYS_rt_sigprocmask, -1, (long)page, 0, sizeof(uint64_t)) != -EFAULT;
}
