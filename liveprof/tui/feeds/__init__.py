"""Where the screens get their snapshots: live processes, or a recording."""
