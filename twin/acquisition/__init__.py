"""The moving head's k-space, coil shading and navigators."""
