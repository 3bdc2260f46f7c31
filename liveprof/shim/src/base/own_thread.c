#include "base/own_thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

size_t own_thread_stack_size;

// This leaves open only the signal that glibc sends each thread for setgid(). An injected thread
// inherits that one blocked too, and setgid() would hang.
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

// Neither question takes a descriptor. The main thread stays listed after it has ended, but loses
// its program. The folder has one link for each thread, and two of its own.
bool own_threads_are_alone(unsigned ours) {
    char program;
    struct stat tasks;
    return readlink("/proc/self/exe", &program, 1) < 0 && errno == ENOENT &&
           stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 2 + 1 + ours;
}
