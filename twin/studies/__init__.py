"""Many scans: compare, sweep, size and profile, with their workers and statistics."""
