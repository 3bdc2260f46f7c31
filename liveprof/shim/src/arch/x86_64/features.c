// Asks the processor what it can do.

#include <cpuid.h>

#include "arch/cpu.h"
#include "arch/hooked_call.h"

#define CPUID_POWER_MANAGEMENT 0x80000007
#define INVARIANT_TSC (1u << 8)

bool arch_cycles_are_steady(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(CPUID_POWER_MANAGEMENT, &eax, &ebx, &ecx, &edx) && edx & INVARIANT_TSC;
}

bool arch_has_wide_vectors(void) {
    // The answer is cached, because `cpuid` traps to the hypervisor in a virtual machine.
    static unsigned eax, ebx, ecx, edx;
    if (!eax) __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    return ecx & bit_OSXSAVE && ecx & bit_AVX;
}
