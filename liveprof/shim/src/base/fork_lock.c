#include "base/fork_lock.h"

#include <pthread.h>
#include <stdlib.h>

#pragma weak on_exit

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void fork_lock(void) {
    pthread_mutex_lock(&mutex);
}

void fork_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

bool fork_safe_atexit(void (*handler)(void)) {
    fork_lock();
    bool is_registered = atexit(handler) == 0;
    fork_unlock();
    return is_registered;
}

void fork_safe_on_exit(void (*handler)(int status, void *unused)) {
    if (!on_exit) return;
    fork_lock();
    on_exit(handler, NULL);
    fork_unlock();
}
