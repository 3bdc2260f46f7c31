"""Chrome's JSON trace format, in the dialects of its writers."""
