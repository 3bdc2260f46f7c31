// A stop in the middle of this write would make it return a short count. An argument names another
// call to make it with.
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../counters.h"

#define QUARTER (1 << 18)

static char block[4 * QUARTER];

static ssize_t write_with(const char *call) {
    struct iovec parts[] = {{block, 1}, {block + 1, QUARTER - 1}, {block + QUARTER, 3 * QUARTER}};
    if (!strcmp(call, "writev")) return writev(STDOUT_FILENO, parts, 3);
    if (!strcmp(call, "sendmsg"))
        return sendmsg(STDOUT_FILENO, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0);
    return write(STDOUT_FILENO, block, sizeof block);
}

int main(int count, char **arguments) {
    for (size_t i = 0; i < sizeof block; i++) block[i] = (char)(i % 251);
    for (int i = 0; i < 100; i++) beat(usleep(2000));
    if (write_with(count > 1 ? arguments[1] : "write") != sizeof block) counters->corruptions++;
    for (;;) beat(usleep(5000));
}
