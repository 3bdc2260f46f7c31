#include "fork_lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void fork_lock(void) {
    pthread_mutex_lock(&mutex);
}

void fork_unlock(void) {
    pthread_mutex_unlock(&mutex);
}
