"""What each subject adds to the text report and the JSON report."""
