"""The ways to learn a trial's throughput and memory."""
