"""One aggregator for each subject. Each takes a source's batches, and gives rows."""
