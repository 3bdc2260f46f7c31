"""What is known at one moment, as immutable rows and snapshots."""
