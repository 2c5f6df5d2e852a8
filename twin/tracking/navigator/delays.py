"""The longest that navigators' results can hold up decisions and trains."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from motion_models.poses import Floats
from sequences.blocks import Readout, Shot
from twin.tracking.plan import FAILURES_OUTLASTED


@dataclass(frozen=True)
class Delays:
    """The navigators that follow a train, all equally slow. Times count from that train's start."""

    shot: Shot
    result_us: int
    """The time from the start of a registration to its result."""
    repeats: int
    """The repeats that are allowed. With none, no closing navigator plays."""

    @property
    def overrun_us(self) -> int:
        return self.shot.overrun_us if self.repeats else 0

    @property
    def period_us(self) -> int:
        """The time to the next train."""
        return self.shot.tr_us + self.overrun_us

    @cached_property
    def ends_us(self) -> list[int]:
        """The ends of the navigators from this shot's last readout to the next one's."""
        shot = self.shot
        ends_us = [n.end_us for n in (shot.closing if self.repeats and shot.closing else shot.tail)]
        ends_us += [n.end_us + self.period_us for n in shot.navigators if n not in shot.tail]
        return [end_us - shot.train_start_us for end_us in ends_us]

    @cached_property
    def queues_us(self) -> list[int]:
        """The longest that each of `ends_us` waits for the registration before it."""
        count = len(self.ends_us)
        if count * self.result_us > self.period_us:
            return [self.result_us] * count
        earlier_us = [end_us - self.period_us for end_us in self.ends_us]
        return longest_queues_us([*earlier_us, *self.ends_us], self.result_us)[count:]

    def decision_us(self, may_fail: bool) -> int:
        """When the first estimate comes that can judge the train.

        After a failure, the next registration starts once it and another navigator have ended.
        """
        tr_us, start_us = self.shot.tr_us, self.ends_us[0] + self.queues_us[0]
        usual_us = self.ends_us[-len(self.shot.navigators) :]  # Dummy shots do not close.
        for _ in range(FAILURES_OUTLASTED * may_fail):
            later_us = [end_us for end_us in self.ends_us if end_us > start_us]
            later_us += [us + tr_us * max((start_us - us) // tr_us + 1, 1) for us in usual_us]
            start_us = max(start_us + self.result_us, min(later_us))
        return start_us + self.result_us

    def waits_us(self) -> int:
        """All the time for which `late: wait` holds trains back.

        A wait empties the queue of registrations. Dummy shots and closing navigators are not
        waited for, so the next two trains after them can meet an older queue.
        """
        shot = self.shot
        trains = shot.protocol.shots + self.repeats
        unwaited = self.repeats * (2 if shot.newest_navigator.place == "after" else 1)
        queued = min(2 * shot.protocol.concatenations + unwaited, trains)
        due, total_us = due_leads_us(shot), 0
        queue_us = self.queues_us[-1] if len(due) == 1 else max(self.queues_us)
        for leads_us in due:
            late_us = self.result_us - leads_us[-1]
            usual_us = longest_queues_us([-us for us in leads_us], self.result_us)[-1]
            total_us += queued * max(late_us + queue_us, 0)
            total_us += (trains - queued) * max(late_us + usual_us, 0)
        return total_us


def due_leads_us(shot: Shot) -> list[list[int]]:
    """For each readout at which results are due, their lead times. The newest is last."""
    due: dict[Readout, list[int]] = {}
    for navigator in shot.navigators:
        due.setdefault(shot.due_at(navigator), []).append(shot.lead_us(navigator))
    return [sorted(leads_us, reverse=True) for leads_us in due.values()]


def longest_queues_us(ends_us: list[int], result_us: int) -> list[int]:
    """The longest that each navigator waits, if they end at these times and find no older queue.

    Only the newest navigator waits, so none waits for more than one registration.
    """
    queues_us = [0]
    for earlier_us, end_us in pairwise(ends_us):
        queues_us.append(min(max(earlier_us + queues_us[-1] + result_us - end_us, 0), result_us))
    return queues_us


def newest_results_ms(shot: Shot, needs_ms: Floats) -> Floats:
    """From the newest navigator's end to its result, if all that are due with it need this long."""
    leads_us = min(due_leads_us(shot), key=lambda leads_us: leads_us[-1])
    ends_ms = [(leads_us[-1] - lead_us) / 1000 for lead_us in leads_us]
    free_ms = np.full(len(needs_ms), -np.inf)
    for end_ms, next_end_ms in pairwise(ends_ms):
        is_registered = free_ms < next_end_ms  # Otherwise the next navigator takes its place.
        free_ms = np.where(is_registered, np.maximum(free_ms, end_ms) + needs_ms, free_ms)
    return np.asarray(np.maximum(free_ms, 0) + needs_ms)
