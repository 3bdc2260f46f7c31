"""The findings about GPUs."""
