// A stop in the middle of this write would make it return a short count.
#include <unistd.h>

#include "counters.h"

int main(void) {
    static char block[1 << 20];
    for (int i = 0; i < 100; i++) beat(usleep(2000));
    if (write(STDOUT_FILENO, block, sizeof block) != sizeof block) counters->corruptions++;
    for (;;) beat(usleep(5000));
}
