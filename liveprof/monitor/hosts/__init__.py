"""The machines that processes are watched on."""
