// Keeps values in the registers and the flags for a while, with SVE if there is any. Returns
// whether all stayed.
#include <string.h>
#include <sys/auxv.h>

#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define GENERAL LOW ",16,17,18,19,20,21,22,23,24,25"
#define VECTORS GENERAL ",26,27,28,29,30,31"
#define EACH(registers, instruction) ".irp n," registers "\n" instruction "\n.endr\n"
#define GENERAL_BYTES 256

// It takes what to load, and where to store it afterwards. It returns the flags in its low half,
// and in its high half the bytes of a vector.
#define DEFINE_HOLD(name, load, store, length) \
    long name(const char *, char *); \
    __asm__(".arch_extension sve\n .text\n" #name ":\n" \
            "sub sp, sp, 320\n" EACH("19,20,21,22,23,24,25,26,27,28", "str x\\n, [sp, 8 * \\n]") \
            EACH("8,9,10,11,12,13,14,15", "str d\\n, [sp, 8 * \\n]") \
            "add x27, x0, 256\n add x28, x1, 256\n" load "sub x27, x27, 256\n" \
            EACH(GENERAL, "ldr x\\n, [x27, 8 * \\n]") \
            "mov x26, 0x90000000\n msr nzcv, x26\n" \
            "mov x26, 0x100000\n 1: sub x26, x26, 1\n cbnz x26, 1b\n" \
            store "sub x28, x28, 256\n" EACH(GENERAL, "str x\\n, [x28, 8 * \\n]") \
            length "\n mrs x0, nzcv\n orr x0, x0, x1, lsl 32\n" \
            EACH("19,20,21,22,23,24,25,26,27,28", "ldr x\\n, [sp, 8 * \\n]") \
            EACH("8,9,10,11,12,13,14,15", "ldr d\\n, [sp, 8 * \\n]") \
            "add sp, sp, 320\n ret\n");

DEFINE_HOLD(hold_simd, EACH(VECTORS, "ldr q\\n, [x27, 16 * \\n]"),
            EACH(VECTORS, "str q\\n, [x28, 16 * \\n]"), "mov x1, 16")
// The predicates lie where 2 more vectors would.
DEFINE_HOLD(hold_sve,
            EACH(VECTORS, "ldr z\\n, [x27, \\n, mul vl]") "addvl x26, x27, 31\n addvl x26, x26, 1\n"
            EACH(LOW, "ldr p\\n, [x26, \\n, mul vl]"),
            EACH(VECTORS, "str z\\n, [x28, \\n, mul vl]") "addvl x26, x28, 31\n addvl x26, x26, 1\n"
            EACH(LOW, "str p\\n, [x26, \\n, mul vl]"),
            "rdvl x1, 1")

static int hold(const char *in, char *out) {
    int has_sve = (getauxval(AT_HWCAP) & HWCAP_SVE) != 0;
    long result = has_sve ? hold_sve(in, out) : hold_simd(in, out);
    size_t vector_bytes = (size_t)(result >> 32) * (has_sve ? 34 : 32);
    return (unsigned)result == 0x90000000 && !memcmp(in, out, 26 * 8) &&
           !memcmp(in + GENERAL_BYTES, out + GENERAL_BYTES, vector_bytes);
}
