"""Registers, signal frames and system calls of x86-64."""
