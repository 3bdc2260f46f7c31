// Nearly always inside malloc, with its lock held, and often in a system call that malloc makes.
#include <pthread.h>

#include "../counters.h"

static void *nothing(void *unused) {
    return unused;
}

int main(void) {
    // malloc takes no lock until there has been a second thread.
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);

    void *volatile blocks[64] = {0};
    for (unsigned seed = 1;; beat(0)) {
        unsigned index = (unsigned)rand_r(&seed) % 64;
        free(blocks[index]);
        blocks[index] = malloc(2000 + (unsigned)rand_r(&seed) % 200000);
        for (volatile int outside_libc = 0; outside_libc < 20; outside_libc++) continue;
    }
}
