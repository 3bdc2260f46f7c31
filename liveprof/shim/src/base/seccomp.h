// Notices that a thread has been given a seccomp filter, which may kill it for a call of ours.
#pragma once

#include "base/descriptor.h"

// The check makes no system call but read(), which even strict mode allows. So the file that tells
// is opened beforehand. If the program closes all descriptors and reuses that number, read() would
// take its data. The sentinel would have gone too, and that can be told without harm.
struct seccomp_watch {
    struct descriptor status, sentinel;
    int filters;
};

// These start and stop watching the calling thread. The caller holds the fork lock.
void seccomp_watch_start(struct seccomp_watch *watch);
void seccomp_watch_stop(struct seccomp_watch *watch);

// Returns false if the thread has another filter by now, or if that cannot be told. Ask only once.
bool seccomp_is_unchanged(const struct seccomp_watch *watch);
