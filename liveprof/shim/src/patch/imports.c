#include "patch/imports.h"

#include <dlfcn.h>
#include <string.h>

#include "arch/cpu.h"

static const struct link_map *map_of(void *library) {
    struct link_map *map;
    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map : NULL;
}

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

struct imports imports_of(void *library, const char *prefix, size_t prefix_length) {
    return (struct imports){map_of(library), prefix, prefix_length, .kind = RELOCATION_JUMP_SLOT};
}

static void **next_of_kind(struct imports *imports) {
    const struct link_map *library = imports->library;
    bool is_lazy = imports->kind == RELOCATION_JUMP_SLOT;
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *strings = dynamic_table(library, DT_STRTAB);
    const Elf64_Rela *relocations = dynamic_table(library, is_lazy ? DT_JMPREL : DT_RELA);
    size_t count = dynamic_value(library, is_lazy ? DT_PLTRELSZ : DT_RELASZ) / sizeof *relocations;
    while (imports->next < count) {
        const Elf64_Rela *relocation = &relocations[imports->next++];
        if (ELF64_R_TYPE(relocation->r_info) != imports->kind) continue;
        const char *symbol = strings + symbols[ELF64_R_SYM(relocation->r_info)].st_name;
        if (strncmp(symbol, imports->prefix, imports->prefix_length) != 0) continue;
        imports->symbol = symbol;
        return (void **)(library->l_addr + relocation->r_offset);
    }
    return NULL;
}

void **imports_next(struct imports *imports) {
    if (!imports->library) return NULL;
    void **slot = next_of_kind(imports);
    if (slot || imports->symbol || imports->kind != RELOCATION_JUMP_SLOT) return slot;
    // With -fno-plt, as on conda-forge, calls use the same GOT entry as taking the function's
    // address. So the program may copy our hook from there and keep it, which is safe: the hook
    // always works.
    imports->kind = RELOCATION_GLOB_DAT;
    imports->next = 0;
    return next_of_kind(imports);
}

bool library_needs(void *library, const char *soname) {
    const struct link_map *map = map_of(library);
    const char *strings = map && map->l_ld ? dynamic_table(map, DT_STRTAB) : NULL;
    if (!strings) return false;
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && strcmp(strings + entry->d_un.d_val, soname) == 0)
            return true;
    return false;
}
