"""Motion files: one module for each format, over one reader of tables."""
