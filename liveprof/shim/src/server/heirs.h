// Passes a subscriber's lease on to forked children.
//
// A subscriber that wants them has a *fork channel*, a socket that children inherit with the hooks.
// At its first op or span, a child starts a server of its own, and sends each such viewer a
// connection that is subscribed already. So it is counted from that op on, and waits for nobody. It
// cannot start a thread sooner, because it may be about to call `unshare` or `exec`.
#pragma once

#include "server/subscriber.h"

// Call this in the child, with the fork lock held, before the subscribers are forgotten. Returns
// whether it has inherited any lease, and so must keep its hooks.
bool heirs_note_after_fork(void);

// Takes up the inherited leases whose viewers are still there, and removes all other hooks.
void heirs_take_up(void);
// Drops them all instead. Call it before the shim starts for any other reason.
void heirs_renounce(void);
