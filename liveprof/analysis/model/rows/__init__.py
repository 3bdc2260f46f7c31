"""The rows that a snapshot holds, by subject."""
