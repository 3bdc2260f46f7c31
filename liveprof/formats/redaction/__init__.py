"""Takes out of a run what tells whose it is: hosts, users, folders and command lines."""

REVEALED = "command lines, paths, and the names of hosts, users and other processes"
HIDDEN = "(redacted)"
