"""A digital twin of prospective motion correction in MRI."""

__version__ = "0.1.0"
