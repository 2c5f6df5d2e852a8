"""The image that a scan would give: its k-space, reconstruction, scores and export."""
