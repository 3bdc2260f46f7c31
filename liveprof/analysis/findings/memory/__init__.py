"""The findings about memory."""
