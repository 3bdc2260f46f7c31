"""The Spans tab."""
