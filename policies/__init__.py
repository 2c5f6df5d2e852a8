"""What to do with a pose estimate: update the FOV, repeat a shot."""
