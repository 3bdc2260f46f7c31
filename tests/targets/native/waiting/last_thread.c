// At the end of stdin, its main thread leaves, and so the process ends with its other thread.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "../counters.h"

static pthread_t main_thread;

static void *work(void *unused) {
    while (pthread_tryjoin_np(main_thread, NULL)) beat(usleep(2000));
    printf("result");  // Only an orderly exit flushes this.
    return unused;
}

int main(void) {
    pthread_t other;
    main_thread = pthread_self();
    pthread_create(&other, NULL, work, NULL);
    getchar();
    pthread_exit(NULL);
}
