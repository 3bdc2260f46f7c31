"""The Threads tab."""
