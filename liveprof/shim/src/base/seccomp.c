#include "base/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNKNOWN (-1)

// Returns a number that changes with each new filter. A file that cannot be read gives UNKNOWN.
static int filters_in(int file) {
    char status[8192];
    ssize_t length = read(file, status, sizeof status - 1);
    if (length <= 0) return UNKNOWN;
    status[length] = '\0';
    const char *mode = strstr(status, "\nSeccomp:"), *count = strstr(status, "\nSeccomp_filters:");
    // Strict mode has no filter, and before Linux 5.9 there is no count of them.
    return (mode ? atoi(strchr(mode, ':') + 1) : 0) + (count ? atoi(strchr(count, ':') + 1) : 0);
}

static bool open_own(struct descriptor *descriptor, const char *path) {
    return descriptor_adopt(descriptor, open(path, O_RDONLY | O_CLOEXEC));
}

void seccomp_watch_start(struct seccomp_watch *watch) {
    seccomp_watch_stop(watch);
    bool is_open = open_own(&watch->status, "/proc/self/status");
    watch->filters = is_open ? filters_in(watch->status.number) : UNKNOWN;
    // Opening it anew rewinds it with no further kind of system call.
    descriptor_close(&watch->status);
    if (!open_own(&watch->status, "/proc/self/status") || !open_own(&watch->sentinel, "/proc/self"))
        watch->filters = UNKNOWN;
}

void seccomp_watch_stop(struct seccomp_watch *watch) {
    descriptor_close(&watch->status);
    descriptor_close(&watch->sentinel);
}

// A read of 0 bytes takes nothing from any kind of file, and fails like this only on a folder.
static bool has_sentinel(const struct seccomp_watch *watch) {
    char nothing;
    return read(watch->sentinel.number, &nothing, 0) < 0 && errno == EISDIR;
}

bool seccomp_is_unchanged(const struct seccomp_watch *watch) {
    return watch->filters != UNKNOWN && has_sentinel(watch) &&
           filters_in(watch->status.number) == watch->filters && descriptor_is_ours(&watch->status);
}
