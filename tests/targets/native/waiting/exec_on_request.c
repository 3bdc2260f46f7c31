// Replaces itself when a byte comes, so that each address that was looked up is wrong.
#include <poll.h>
#include <unistd.h>

#include "../counters.h"

int main(int count, char **arguments) {
    char byte;
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 2) == 0) beat(0);
    if (count && read(STDIN_FILENO, &byte, 1) == 1)
        execl(arguments[0], arguments[0], "again", NULL);
}
