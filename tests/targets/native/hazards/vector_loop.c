// Keeps values in the vector registers, the red zone and errno, and notices if any changes.
#include <string.h>

#include "../counters.h"

#define EACH_REGISTER(instruction) \
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" instruction "\n.endr\n"

__attribute__((target("avx"), noinline)) static long hold(const double *in, double *out) {
    long red_zone;
    __asm__ volatile("movq $12345, -120(%%rsp)\n" EACH_REGISTER("vmovupd \\n*32(%1), %%ymm\\n")
                     "mov $1000000, %%ecx\n 1: dec %%ecx\n jnz 1b\n"
                     EACH_REGISTER("vmovupd %%ymm\\n, \\n*32(%2)") "mov -120(%%rsp), %0\n"
                     : "=r"(red_zone)
                     : "r"(in), "r"(out)
                     : "rcx", "memory");
    return red_zone;
}

int main(void) {
    double in[64], out[64];
    for (int i = 0; i < 64; i++) in[i] = i + 0.5;
    for (;; beat(0)) {
        *(volatile int *)&errno = 77;
        if (hold(in, out) != 12345 || memcmp(in, out, sizeof in) || *(volatile int *)&errno != 77)
            counters->corruptions++;
    }
}
