// Nearly always inside the dynamic loader, with its lists half changed.
#include <dlfcn.h>

#include "../counters.h"

int main(void) {
    for (;; beat(0)) {
        dlclose(dlopen("libm.so.6", RTLD_NOW));
        for (volatile int outside_libc = 0; outside_libc < 10000; outside_libc++) continue;
    }
}
