"""Figures and tables, from a `ScanRecord` alone."""
