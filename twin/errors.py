"""The two ways in which a run goes wrong."""

from motion_models.motion import MotionError
from sequences.errors import SequenceError


class InputError(ValueError):
    """Bad input. The message names the file, the key or line, and the mend."""


class RunError(RuntimeError):
    """A failure while running, whose message a user can act on."""


INPUT_ERRORS = (InputError, MotionError, SequenceError)
