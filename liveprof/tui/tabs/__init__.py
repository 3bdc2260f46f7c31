"""One file or folder for each tab. `registry.py` lists them."""
