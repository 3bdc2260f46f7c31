// Notices that a thread has been given a seccomp filter, which may kill it for a call of ours.
#pragma once

// Returns a number that changes when the calling thread gets another filter, or is denied /proc.
int seccomp_filters(void);
