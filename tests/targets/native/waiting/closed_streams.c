// Has closed its standard streams, so their numbers are the next that any call is given.
#include <unistd.h>

#include "../counters.h"

int main(void) {
    for (int stream = 0; stream <= STDERR_FILENO; stream++) close(stream);
    for (;;) beat(usleep(5000));
}
