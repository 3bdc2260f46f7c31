// Keeps values in the registers and errno, and notices if any changes.
#include "../counters.h"

#ifdef __aarch64__
#include "hold_aarch64.h"
#else
#include "hold_x86_64.h"
#endif

int main(void) {
    static char in[16384], out[sizeof in];
    for (size_t i = 0; i < sizeof in; i++) in[i] = (char)(i % 251);
    for (;; beat(0)) {
        *(volatile int *)&errno = 77;
        if (!hold(in, out) || *(volatile int *)&errno != 77) counters->corruptions++;
    }
}
