"""Motion files: one module for each tool that writes them, over one reader of tables."""
