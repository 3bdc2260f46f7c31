// Connects the program's spans to the shim, and times the functions that viewers ask for. Nothing
// else takes the GIL.
//
// The GIL may never come free, so this has a thread of its own while there is work. That thread
// runs no bytecode and starts no collection, and it gives the GIL back after each function.
#pragma once

#include "wire/packer.h"
#include "wire/unpacker.h"

#define MAX_OWNERS 16

// Each subscriber is an owner, known by its index. A request replaces that owner's earlier one.
// Returns a problem, or NULL. `on_done` is called from the thread that takes the GIL.
const char *instrument_ask(unsigned owner, struct cursor request, void (*on_done)(void));
// Moves out the answers to the owner's last request, if they have come: one for each function.
bool instrument_take_answers(unsigned owner, struct packer *answers);
// Withdraws the requests of the owners whose bits are set.
void instrument_withdraw(uint32_t owners);

bool instrument_has_thread(void);
// The caller holds the fork lock. Unless `stays` is true, all changes are undone as soon as Python
// runs in the child.
void instrument_forget_after_fork(bool stays);
