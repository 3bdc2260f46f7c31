// Has a timer, a mask and an alternate stack, and notices if any is changed or a signal is lost.
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "../counters.h"

static pthread_t main_thread;

static void on_alarm(int number) {
    if (number != SIGALRM || !pthread_equal(pthread_self(), main_thread)) counters->corruptions++;
    beat(0);
}

int main(void) {
    static char alternate[1 << 16];
    main_thread = pthread_self();
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500 * SLOWNESS}, {0, 500 * SLOWNESS}}, NULL);
    for (;;) {
        pause();
        stack_t stack;
        sigaltstack(NULL, &stack);
        sigprocmask(SIG_SETMASK, NULL, &mask);
        if (stack.ss_sp != alternate || !sigismember(&mask, SIGUSR1) || sigismember(&mask, SIGTERM))
            counters->corruptions++;
    }
}
