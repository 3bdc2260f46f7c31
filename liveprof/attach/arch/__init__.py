"""All that depends on the processor. Each architecture has a package here."""
