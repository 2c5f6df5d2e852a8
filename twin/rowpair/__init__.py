"""Motion estimated from neighbouring rows of 2D k-space, with no navigator (Rajwade 2019)."""
