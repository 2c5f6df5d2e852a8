"""Poses, motion scores, traces and synthetic motion."""
