"""`--lock-clocks`: pins the clocks of GPUs, and puts them back however liveprof ends."""
