"""Tissue maps of a head, and random heads."""
