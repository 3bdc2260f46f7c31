"""The aggregators of ops, spans and steps."""
