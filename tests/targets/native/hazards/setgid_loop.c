// glibc has every thread make this call, by a signal. One that blocks the signal hangs it.
#include <pthread.h>
#include <unistd.h>

#include "../counters.h"

static void *change_groups(void *unused) {
    for (;;) {
        beat(setgid(getgid()));
        usleep(500 * SLOWNESS);
    }
    return unused;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, change_groups, NULL);
    for (;;) pause();
}
