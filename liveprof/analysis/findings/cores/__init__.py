"""The findings about threads and the cores that they run on."""
