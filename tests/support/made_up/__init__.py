"""Made-up processes, models and bytes."""
