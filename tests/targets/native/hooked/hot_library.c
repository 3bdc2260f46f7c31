// A library that liveprof does not know, or with -DPROGRAM, a program that keeps it busy.
#include <stdio.h>

double hot_sum(int count);

#ifndef PROGRAM
double hot_sum(int count) {
    volatile double sum = 0;
    for (int i = 0; i < count; i++) sum += i;
    return sum;
}
#else
int main(void) {
#ifdef WITH_GGML
    puts("GGML_ASSERT(%s) failed");
#endif
    puts("ready");
    fflush(stdout);
    for (;;) hot_sum(1000000);
}
#endif
