"""The aggregators of tensors, of the places that allocate them, and of the memory account."""
