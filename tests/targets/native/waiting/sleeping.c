#include <unistd.h>

#include "../counters.h"

int main(void) {
    for (;;) beat(usleep(5000));
}
