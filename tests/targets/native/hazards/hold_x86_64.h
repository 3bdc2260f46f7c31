// Keeps values in the vector registers and the red zone for a while. Returns whether all stayed.
#include <string.h>

#define EACH_REGISTER(instruction) \
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" instruction "\n.endr\n"

__attribute__((target("avx"), noinline)) static int hold(const char *in, char *out) {
    long red_zone;
    __asm__ volatile("movq $12345, -120(%%rsp)\n" EACH_REGISTER("vmovupd \\n*32(%1), %%ymm\\n")
                     "mov $1000000, %%ecx\n 1: dec %%ecx\n jnz 1b\n"
                     EACH_REGISTER("vmovupd %%ymm\\n, \\n*32(%2)") "mov -120(%%rsp), %0\n"
                     : "=r"(red_zone)
                     : "r"(in), "r"(out)
                     : "rcx", "memory");
    return red_zone == 12345 && !memcmp(in, out, 16 * 32);
}
