#include "base/descriptor.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define USUAL_LIMIT 1024
#define MIN_HEADROOM 32

static int soft_limit(void) {
    struct rlimit limit = {USUAL_LIMIT, USUAL_LIMIT};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur < INT_MAX ? (int)limit.rlim_cur : INT_MAX;
}

bool descriptors_have_room(void) {
    int unused = 0;
    for (int number = soft_limit() - 1; number >= 0 && unused < MIN_HEADROOM; number--)
        unused += fcntl(number, F_GETFD) < 0;
    return unused == MIN_HEADROOM;
}

// Our descriptors get high numbers, because the program may count on which is the lowest free one.
// Also, if it has closed a standard stream, what it prints must not reach one of our sockets.
static int lowest_for_us(void) {
    int limit = soft_limit();
    return STDERR_FILENO + 1 + (limit < USUAL_LIMIT ? limit : USUAL_LIMIT) * 3 / 4;
}

bool descriptor_adopt(struct descriptor *descriptor, int number) {
    if (number >= 0 && number < lowest_for_us()) {
        int moved = fcntl(number, F_DUPFD_CLOEXEC, lowest_for_us());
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

bool descriptor_open_pair(int type, struct descriptor *first, struct descriptor *second) {
    int pair[2] = {-1, -1};
    socketpair(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair);
    bool has_first = descriptor_adopt(first, pair[0]),
         has_second = descriptor_adopt(second, pair[1]);
    if (has_first && has_second) return true;
    descriptor_close(first);
    descriptor_close(second);
    return false;
}

ssize_t descriptor_send(const struct descriptor *socket, const void *bytes, size_t length,
                        const struct descriptor *passed, size_t passed_count) {
    int numbers[MAX_PASSED_DESCRIPTORS];
    size_t count = 0;
    for (size_t i = 0; i < passed_count; i++)
        if (descriptor_is_ours(&passed[i])) numbers[count++] = passed[i].number;

    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof numbers)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, length}, .msg_iovlen = 1};
    if (count) {
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(count * sizeof *numbers);
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof *numbers),
                                   .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), numbers, count * sizeof *numbers);
    }
    // Without MSG_NOSIGNAL, a viewer that has died would raise SIGPIPE in the target.
    return sendmsg(socket->number, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}
