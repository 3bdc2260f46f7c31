"""Turns the single calls and allocations of a trace into ticks, as the shim would."""
