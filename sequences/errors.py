"""Errors of the sequences package."""


class SequenceError(ValueError):
    """A protocol that cannot be played. The message names the cause and the mend."""


class FitError(SequenceError):
    """The navigator and its lead time do not fit into the sequence."""
