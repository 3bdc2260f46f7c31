"""The user's settings, keys and themes."""
