// A file descriptor of ours, in a table that belongs to the target.
//
// A program may close descriptors that it never opened, and then get the same numbers for its own
// files. So we remember what each number stood for, and never use one that now stands for another.
#pragma once

#include <sys/types.h>

#include "base/common.h"

struct descriptor {
    int number;  // This is never a standard stream's, so 0 means none.
    dev_t device;
    ino_t inode;
};

// Whether the program is far enough from its limit not to miss the few that we take.
bool descriptors_have_room(void);

// Takes over the result of a call such as socket(), which may be -1. The caller holds the fork
// lock. Otherwise a child forked just now would keep the descriptor open without our knowing.
bool descriptor_adopt(struct descriptor *descriptor, int number);
bool descriptor_is_ours(const struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);

// Opens a pair of unix sockets of this type. The caller holds the fork lock.
bool descriptor_open_pair(int type, struct descriptor *first, struct descriptor *second);

#define MAX_PASSED_DESCRIPTORS 2
// Sends bytes on a socket, with those of the `passed` descriptors that are ours. It never waits.
ssize_t descriptor_send(const struct descriptor *socket, const void *bytes, size_t length,
                        const struct descriptor *passed, size_t passed_count);
