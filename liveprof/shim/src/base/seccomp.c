#include "base/seccomp.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNKNOWN (-1)

int seccomp_filters(void) {
    char status[4096];
    int file = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, status, sizeof status - 1);
    if (file >= 0) close(file);
    if (length <= 0) return UNKNOWN;
    status[length] = '\0';
    // Before Linux 5.9 there is only the mode, which tells whether there is any filter.
    const char *line = strstr(status, "\nSeccomp_filters:") ?: strstr(status, "\nSeccomp:");
    return line ? atoi(strchr(line, ':') + 1) : 0;
}
