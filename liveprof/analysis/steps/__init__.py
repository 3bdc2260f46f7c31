"""What a job does as a whole: its steps, its model and its arithmetic."""
