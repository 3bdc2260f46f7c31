// An engine with nothing but an allocator, which it calls through its own GOT as PyTorch does.
#include <stdlib.h>

__attribute__((weak)) void *toy_allocate(size_t bytes) {
    return malloc(bytes);
}

__attribute__((weak)) void toy_free(void *address) {
    free(address);
}

void make(int bytes) {
    toy_free(toy_allocate(8));
    toy_allocate((size_t)bytes);
}

#ifdef __aarch64__
// Its caller counts on it to keep vector registers that a hook would not.
__attribute__((weak, aarch64_vector_pcs)) void toy_keep_vectors(void) {
}
#else
static void toy_keep_vectors(void) {
}
#endif

void churn(int bytes) {
    toy_keep_vectors();
    toy_free(toy_allocate((size_t)bytes));
}

void churn_often(int count) {
    while (count--) churn(8);
}

void churn_for_ever(void) {
    for (;;) churn(8);
}
