"""Loads the shim into a running process with ptrace."""
