#include "descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool descriptor_adopt(struct descriptor *descriptor, int number) {
    if (number >= 0 && number <= STDERR_FILENO) {
        // The target has closed a standard stream, and what it prints must not come to us.
        int moved = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(number);
        number = moved;
    }
    struct stat status;
    if (number < 0 || fstat(number, &status) != 0) return false;
    *descriptor = (struct descriptor){number, status.st_dev, status.st_ino};
    return true;
}

bool descriptor_is_ours(const struct descriptor *descriptor) {
    struct stat status;
    return descriptor->number && fstat(descriptor->number, &status) == 0 &&
           status.st_dev == descriptor->device && status.st_ino == descriptor->inode;
}

void descriptor_close(struct descriptor *descriptor) {
    if (descriptor_is_ours(descriptor)) close(descriptor->number);
    descriptor->number = 0;
}
