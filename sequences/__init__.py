"""Protocols, view orders, and where a navigator fits."""
