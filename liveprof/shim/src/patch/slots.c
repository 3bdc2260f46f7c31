#include "patch/slots.h"

#include <dlfcn.h>
#include <link.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/cpu.h"
#include "base/pages.h"
#include "patch/libraries.h"

static void *open_page;

static uintptr_t dynamic_value(const struct link_map *library, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

// The loader rebases these entries in place, unless the dynamic section is read-only.
static const void *dynamic_table(const struct link_map *library, Elf64_Sxword tag) {
    uintptr_t value = dynamic_value(library, tag);
    return (const void *)(value && value < library->l_addr ? value + library->l_addr : value);
}

// The library is never closed, so that the slot stays mapped.
static bool keep_loaded(void **slot) {
    Dl_info info;
    struct library library;
    return dladdr(slot, &info) && library_open(&library, (uintptr_t)info.dli_fbase);
}

static bool are_in_one_library(const void *first, const void *second) {
    Dl_info one, other;
    return dladdr(first, &one) && dladdr(second, &other) && one.dli_fbase == other.dli_fbase;
}

static void add_slots(struct redirection *redirection, const struct link_map *library,
                      const char *symbol, uint32_t kind) {
    bool is_lazy = kind == RELOCATION_JUMP_SLOT;
    Elf64_Sxword table_tag = is_lazy ? DT_JMPREL : DT_RELA,
                 size_tag = is_lazy ? DT_PLTRELSZ : DT_RELASZ;
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *strings = dynamic_table(library, DT_STRTAB);
    const Elf64_Rela *relocations = dynamic_table(library, table_tag);
    size_t count = dynamic_value(library, size_tag) / sizeof *relocations;
    for (size_t i = 0; i < count && redirection->count < MAX_SLOTS; i++) {
        if (ELF64_R_TYPE(relocations[i].r_info) != kind) continue;
        if (strcmp(strings + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, symbol)) continue;
        void **address = (void **)(library->l_addr + relocations[i].r_offset);
        if (keep_loaded(address))
            redirection->slots[redirection->count++] = (struct slot){address, LOAD(*address)};
    }
}

const char *redirection_find(struct redirection *redirection, void *library, const char *symbol) {
    struct link_map *map;
    void *function = dlsym(library, symbol);
    redirection->count = 0;
    if (!function || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return "the engine lacks a function that liveprof hooks";
    add_slots(redirection, map, symbol, RELOCATION_JUMP_SLOT);
    // With -fno-plt, as on conda-forge, calls use the same GOT entry as taking the function's
    // address. So the program may copy our hook from there and keep it, which is safe: the hook
    // always works.
    if (!redirection->count) add_slots(redirection, map, symbol, RELOCATION_GLOB_DAT);
    if (!redirection->count) return "this build of the engine calls its allocator directly";

    // Another tool's hook is called in turn. But a slot that is not bound yet points at the
    // library's own resolver stub, and calling that would overwrite our hook.
    void *current = redirection->slots[0].resting_value;
    STORE(redirection->original, are_in_one_library(current, map->l_ld) ? function : current);
    return NULL;
}

void slots_protect(void) {
    if (open_page) mprotect(open_page, PAGE_BYTES, PROT_READ);
    open_page = NULL;
}

// The program or another tool may have changed the page's protection, so we ask the kernel. This
// futex operation adds 0 to the word, and fails if it is not writable. It wakes nobody.
static bool is_writable(void **address) {
    int nobody = 0, add_zero = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0);
    return syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, NULL, address, add_zero) >= 0;
}

static bool replace(const struct slot *slot, void *from, void *to) {
    if (LOAD(*slot->address) != from) return true;
    void *page = (void *)PAGE_START(slot->address);
    if (page != open_page && !is_writable(slot->address)) {
        slots_protect();
        if (mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE) != 0) return false;
        open_page = page;
    }
    CAS(*slot->address, from, to);
    return true;
}

bool slot_take(const struct slot *slot, void *original, void *hook) {
    return replace(slot, slot->resting_value, hook) && replace(slot, original, hook);
}

void slot_restore(const struct slot *slot, void *original, void *hook) {
    replace(slot, hook, original);
}

bool redirection_apply(struct redirection *redirection) {
    bool is_taken = true;
    for (uint32_t i = 0; is_taken && i < redirection->count; i++)
        is_taken = slot_take(&redirection->slots[i], redirection->original, redirection->hook);
    slots_protect();
    return is_taken;
}

void redirection_undo(struct redirection *redirection) {
    for (uint32_t i = 0; i < redirection->count; i++)
        slot_restore(&redirection->slots[i], redirection->original, redirection->hook);
    slots_protect();
}
