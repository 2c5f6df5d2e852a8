"""Simulated time, in whole microseconds."""

from collections.abc import Generator
from typing import Any

import simpy
from simpy.events import NORMAL, EventPriority

Process = Generator[simpy.Event, Any, None]

_LAST = EventPriority(NORMAL + 1)


class EndOfInstant(simpy.Event):
    """Fires at a time, after everything else that happens then.

    The sequence waits on these, so a result that is due exactly at its deadline always comes
    first, whichever process was scheduled first.
    """

    def __init__(self, env: simpy.Environment, time_us: int) -> None:
        self.env, self.callbacks = env, []  # As in simpy.Timeout, which also skips the super call.
        self._ok = True
        self._value = None
        env.schedule(self, _LAST, time_us - env.now)
