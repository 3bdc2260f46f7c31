"""The Flame tab."""
