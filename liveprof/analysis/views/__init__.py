"""What screens and reports work out from a snapshot, beyond its rows."""
