"""PyTorch, and torch.compile with it."""
