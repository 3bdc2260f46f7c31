// Notices that a thread has been given a seccomp filter, which may kill it for a call of ours.
#pragma once

#include "base/descriptor.h"

// A filter often forbids opening files, so the file that tells is opened beforehand.
struct seccomp_watch {
    struct descriptor status;
    int filters;
};

// Starts to watch the calling thread. The caller holds the fork lock.
void seccomp_watch_start(struct seccomp_watch *watch);
// Returns false if the thread has another filter by now, or if that cannot be told.
bool seccomp_is_unchanged(const struct seccomp_watch *watch);
