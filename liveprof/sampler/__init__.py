"""Samples the stacks of running processes from outside, in a process of its own."""
