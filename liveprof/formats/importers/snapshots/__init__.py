"""What `torch.cuda.memory._dump_snapshot()` writes: the allocator's segments, and its history."""
