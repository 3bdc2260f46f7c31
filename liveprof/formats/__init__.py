"""One file a format: the recording, and each report."""
