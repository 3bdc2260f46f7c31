"""The GPU tab."""
