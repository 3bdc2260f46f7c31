#include "base/own_thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

size_t own_thread_stack_size;

// This blocks all signals but the one that glibc sends each thread for setgid(). An injected thread
// starts with that one blocked too, which would make setgid() hang.
static sigset_t block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

void own_thread_block_signals(void) {
    block_signals();
}

bool own_thread_start(void *(*body)(void *)) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    size_t stack_size = LOAD(own_thread_stack_size);
    if (stack_size) pthread_attr_setstacksize(&attributes, stack_size);
    sigset_t saved_mask = block_signals();
    bool has_started = pthread_create(&thread, &attributes, body, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

// Neither check needs a descriptor. After the main thread has ended it stays listed, but its `exe`
// link is gone. The link count of `task` is 2 plus the number of threads.
bool own_threads_are_alone(unsigned ours) {
    char program;
    struct stat tasks;
    return readlink("/proc/self/exe", &program, 1) < 0 && errno == ENOENT &&
           stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 2 + 1 + ours;
}
