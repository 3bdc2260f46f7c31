// Replaces malloc under a name that no list of allocators has, and is nearly always inside its
// lock.
#include "../counters.h"

void *__libc_calloc(size_t, size_t);

static _Thread_local int is_locked;

__attribute__((noinline, visibility("default"))) void *calloc(size_t count, size_t size) {
    if (is_locked && counters) counters->corruptions++;
    is_locked = 1;
    for (volatile int delay = 0; delay < 100000; delay++) continue;
    void *block = __libc_calloc(count, size);
    is_locked = 0;
    return block;
}

int main(void) {
    for (void *volatile block;; beat(0)) {
        block = calloc(1, 1);
        free(block);
    }
}
