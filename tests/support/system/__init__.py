"""The servers, interpreters and drivers that tests bring along."""
