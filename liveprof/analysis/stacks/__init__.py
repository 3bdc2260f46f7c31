"""What stack samples show: time accounts, functions, flame graphs, tails and stalls."""
