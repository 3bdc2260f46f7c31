// Needs no C library, so it builds in a moment for any architecture or loader.
void _start(void) {
    for (;;) __asm__ volatile("pause");
}
