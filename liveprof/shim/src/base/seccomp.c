#include "base/seccomp.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNKNOWN (-1)

// Returns a number that changes with each new filter. A file that cannot be read gives UNKNOWN.
static int filters_in(int file) {
    char status[8192];
    ssize_t length = pread(file, status, sizeof status - 1, 0);
    if (length <= 0) return UNKNOWN;
    status[length] = '\0';
    // Before Linux 5.9 there is only the mode, which tells whether there is any filter.
    const char *line = strstr(status, "\nSeccomp_filters:") ?: strstr(status, "\nSeccomp:");
    return line ? atoi(strchr(line, ':') + 1) : 0;
}

void seccomp_watch_start(struct seccomp_watch *watch) {
    descriptor_close(&watch->status);
    bool is_open =
        descriptor_adopt(&watch->status, open("/proc/self/status", O_RDONLY | O_CLOEXEC));
    watch->filters = is_open ? filters_in(watch->status.number) : UNKNOWN;
}

bool seccomp_is_unchanged(const struct seccomp_watch *watch) {
    // Even fstat() may be forbidden, so the descriptor is checked last. pread() changes nothing.
    return watch->filters != UNKNOWN && filters_in(watch->status.number) == watch->filters &&
           descriptor_is_ours(&watch->status);
}
