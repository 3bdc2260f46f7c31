"""What surrounds the tabs: the header, the notices, the time bar, the footer and the help."""
