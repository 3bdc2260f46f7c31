// Replaces itself every few milliseconds, so each address that was looked up is soon wrong.
#include <unistd.h>

#include "counters.h"

int main(int count, char **arguments) {
    beat(usleep(count > 1 ? (unsigned)atoi(arguments[1]) : 5000));
    execv(arguments[0], arguments);
}
