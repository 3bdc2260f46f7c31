"""The sampler's second job: each process's memory account, and its owners."""
