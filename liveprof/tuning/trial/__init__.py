"""Runs one workload under one setting."""
