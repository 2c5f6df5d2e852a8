"""Pulseq files, read through PyPulseq into the shots that the scanner plays."""
