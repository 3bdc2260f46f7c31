"""Tables as people type and save them: with any separator, a title, and their own headings."""
