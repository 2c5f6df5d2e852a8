"""Reads, merges and checks scenarios."""
