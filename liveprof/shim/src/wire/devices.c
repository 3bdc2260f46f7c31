#include "wire/devices.h"

#include <stdio.h>

void pack_device(struct packer *out, unsigned device) {
    char name[16] = "cpu";
    if (device == SIMULATED_NPU) snprintf(name, sizeof name, "npu");
    else if (device != CPU) snprintf(name, sizeof name, "cuda:%u", device - 1);
    pack_string(out, name);
}
