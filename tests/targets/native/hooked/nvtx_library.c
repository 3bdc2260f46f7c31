// Gives a Python that has no `nvtx` package the ranges of NVTX's own header.
#include <nvtx3/nvToolsExt.h>

void push(const char *name) {
    nvtxRangePushA(name);
}

void pop(void) {
    nvtxRangePop();
}
