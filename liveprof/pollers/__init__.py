"""Polls threads, resources and GPUs from outside the process, with no need to attach."""
