"""Python that is sent to the target as source and runs there, on a thread of the shim's.

Each file stands alone, needs Python 3.9 and its standard library, and returns only literals. It
must not print, import what the program has not, run the program's code, or keep its objects alive.
The global `pause()` lets other threads have the GIL, and returns False when it is time to stop.
The global `count_span(kind, name, nanoseconds)` is for the program's own threads to call, and so is
`mark_range`, which pushes a range if it is given a name and otherwise pops one.
"""
