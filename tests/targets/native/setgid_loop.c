// glibc has every thread make this call, by a signal. One that blocks the signal hangs it.
#include <unistd.h>

#include "counters.h"

int main(void) {
    for (;;) {
        beat(setgid(getgid()));
        usleep(2000);
    }
}
