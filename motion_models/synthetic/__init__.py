"""Motion made of parts, and presets that draw a person."""
