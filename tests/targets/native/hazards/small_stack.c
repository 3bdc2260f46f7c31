// Runs on a stack with no room for pthread_create, as coroutines do.
#include <ucontext.h>
#include <unistd.h>

#include "../counters.h"

#define GUARD 65536  // A whole number of pages, of any size.
#define STACK 8192

static void run(void) {
    for (;;) beat(usleep(5000));
}

int main(void) {
    char *memory = mmap(NULL, GUARD + STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + GUARD, STACK, PROT_READ | PROT_WRITE);
    usleep(1);  // Binds it now, since the resolver needs more stack than there will be.
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = memory + GUARD, .ss_size = STACK};
    makecontext(&context, run, 0);
    setcontext(&context);
}
