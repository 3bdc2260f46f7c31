#include "slots.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_BYTES 4096
#define PAGE_START(address) ((uintptr_t)(address) & ~(uintptr_t)(PAGE_BYTES - 1))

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

// The loader protects the whole pages of the RELRO segment once it has filled them in.
static bool is_read_only(const struct link_map *library, void **slot) {
    Dl_info info;
    if (!dladdr(library->l_ld, &info)) return false;
    const Elf64_Ehdr *header = info.dli_fbase;
    const Elf64_Phdr *segments = (const void *)((const char *)header + header->e_phoff);
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        uintptr_t start = library->l_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO && (uintptr_t)slot >= PAGE_START(start) &&
            (uintptr_t)slot < PAGE_START(start + segment->p_memsz))
            return true;
    }
    return false;
}

static bool are_in_one_library(const void *first, const void *second) {
    Dl_info one, other;
    return dladdr(first, &one) && dladdr(second, &other) && one.dli_fbase == other.dli_fbase;
}

static void add_slots(struct redirection *redirection, const struct link_map *library,
                      const char *symbol, uint32_t kind) {
    bool is_lazy = kind == R_X86_64_JUMP_SLOT;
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
        redirection->slots[redirection->count++] =
            (struct slot){address, LOAD(*address), is_read_only(library, address)};
    }
}

const char *redirection_find(struct redirection *redirection, void *library, const char *symbol) {
    struct link_map *map;
    void *function = dlsym(library, symbol);
    redirection->count = 0;
    if (!function || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return "the engine lacks a function that liveprof hooks";
    add_slots(redirection, map, symbol, R_X86_64_JUMP_SLOT);
    // Built with -fno-plt, as on conda-forge, calls go through the slot that yields the address.
    // Whoever copies our hook from it may keep it: it works for ever.
    if (!redirection->count) add_slots(redirection, map, symbol, R_X86_64_GLOB_DAT);
    if (!redirection->count) return "this build of the engine calls its allocator directly";

    // Another tool's hook is called in turn. But a slot that is not bound yet points at the
    // library's own resolver stub, and calling that would overwrite our hook.
    void *current = redirection->slots[0].resting_value;
    STORE(redirection->original, are_in_one_library(current, map->l_ld) ? function : current);
    return NULL;
}

static bool replace(const struct slot *slot, void *from, void *to) {
    if (LOAD(*slot->address) != from) return true;
    void *page = (void *)PAGE_START(slot->address);
    if (slot->is_read_only && mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE) != 0) return false;
    REPLACE(*slot->address, from, to);
    if (slot->is_read_only) mprotect(page, PAGE_BYTES, PROT_READ);
    return true;
}

bool redirection_apply(struct redirection *redirection) {
    for (uint32_t i = 0; i < redirection->count; i++) {
        const struct slot *slot = &redirection->slots[i];
        if (!replace(slot, slot->resting_value, redirection->hook) ||
            !replace(slot, redirection->original, redirection->hook))
            return false;
    }
    return true;
}

void redirection_undo(struct redirection *redirection) {
    // A slot that another tool has taken since is left alone: our hook stays in its chain, inert.
    for (uint32_t i = 0; i < redirection->count; i++)
        replace(&redirection->slots[i], redirection->hook, redirection->original);
}
