"""What navigators make of a scan before it is played: its shot, its tracker and its warnings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from motion_models.motion import Motion
from motion_models.poses import Floats
from policies.policy import Policy, PolicySettings
from sequences.blocks import Shot
from sequences.notes import Note
from sequences.own_navigators import own_place, plays_alike
from sequences.placement import Placement, place_navigators, room_for
from sequences.protocol import SequenceError, to_us
from sequences.pulseq.navigator_file import read_navigator
from sequences.schedule import Room
from twin.anatomy.field import B0Settings, SubjectField
from twin.anatomy.head import Head, HeadPreview
from twin.anatomy.soft import soft_head
from twin.random_streams import Purpose
from twin.registration.settings import RegistrationSettings
from twin.scanner.moving_head import MovingHead
from twin.tracking.navigator.delays import Delays, newest_results_ms
from twin.tracking.navigator.images import NavigatorImages
from twin.tracking.navigator.settings import NavigatorSettings
from twin.tracking.navigator.signal import shot_signals
from twin.tracking.navigator.surrogate import ignored_key_warnings, signal_warnings, with_noise
from twin.tracking.navigator.tracker import LateRule, NavigatorTracker, partition_times_s
from twin.tracking.plan import RARE, Tracking, WorstCase


@dataclass(frozen=True, eq=False)
class NavigatorTracking(Tracking):
    """A scan whose shots have navigators. The fields are the scenario's keys of the same names."""

    navigator: NavigatorSettings
    b0: B0Settings | None
    """The field that the navigators see."""
    registration: RegistrationSettings
    lead_time_ms: float
    late: LateRule
    stretch: bool
    """Whether time is inserted for navigators that do not fit."""

    @property
    def room(self) -> Room:
        keys = self.navigator
        navigator_us, delay_us = to_us(keys.duration_ms), to_us(keys.after_delay_ms)
        lead_us, every_us = to_us(self.lead_time_ms), to_us(keys.every_ms or 0) or None
        return room_for(navigator_us, lead_us, keys.placement, delay_us, keys.count, every_us)

    @cached_property
    def shot(self) -> Shot:
        own, room, fixed = own_place(self.protocol), self.room, set[str]()
        if self.navigator.pulseq:
            read_navigator(self.navigator.pulseq, self.protocol.contrast.field_t)
            fixed = {"duration_ms"}
            if self.navigator.overlaps:
                raise SequenceError(
                    "navigator.every_ms: the navigators of a group would overlap; raise it to at "
                    f"least {self.navigator.duration_ms:.10g}, the length of navigator.pulseq"
                )
        elif own:
            fixed = {"duration_ms", "count", "every_ms"}
        if own and room == own.room:
            return own.shot
        if own and not own.can_move and not self.navigator.pulseq:
            raise SequenceError(
                f"the navigators of {self.protocol.name} stand in a pattern that no keys describe, "
                f"so they cannot be moved. Keep {_place(own.placement, own.room)}, or name a "
                "navigator to replace them in navigator.pulseq"
            )
        room = replace(room, fixed_keys=frozenset(fixed))
        return place_navigators(self.protocol, room, self.stretch)

    @cached_property
    def field(self) -> SubjectField | None:
        """The subject's field, as the navigators see it."""
        field_t, start_s = self.protocol.contrast.field_t, self.turn.start_s
        return SubjectField(self.b0, field_t, self.seed, self.subject, start_s) if self.b0 else None

    @cached_property
    def images(self) -> NavigatorImages:
        """The subject's navigators, rendered on demand."""
        return NavigatorImages(
            self.navigator,
            self.field,
            self.load_head(),
            self.shot,
            self.seed,
            self.subject,
            self.turn,
        )

    def noisy_registration(self) -> RegistrationSettings:
        """The registration with the noise that the navigator's signal leaves, if none is stated."""
        return with_noise(self.registration, self.navigator, self.b0, self.shot)

    @contextmanager
    def tracker(
        self, motion: Motion, policy: Policy, scoring: PolicySettings
    ) -> Iterator[NavigatorTracker]:
        method = self.noisy_registration()
        partitions_s = partition_times_s(self.shot, self.navigator.matrix[2])
        head = MovingHead(motion, self.shot.navigators[0].start_us / 1e6 + partitions_s)
        latency = method.build_latency(self.rng(Purpose.LATENCY))
        with method.build(self.rng(Purpose.NAVIGATOR_NOISE)) as registration:
            yield NavigatorTracker(
                head=head,
                partitions_s=partitions_s,
                render=partial(self.images.render, head),
                field=self.field,
                registration=registration,
                latency=latency,
                late=self.late,
                recon_us=to_us(self.navigator.recon_ms),
                timeout_ms=method.gives_up_ms(),
            )

    def load_head(self) -> Head:
        return self.head.load_for(self.navigator.excites)

    def head_preview(self) -> HeadPreview:
        neck, jaw = self.navigator.neck, self.navigator.jaw
        if neck or jaw:
            return soft_head(self.head.load(), neck, jaw).preview()
        return super().head_preview()

    def check(self, connect: bool) -> None:
        if connect or not self.registration.needs_server():
            with self.registration.build(self.rng(Purpose.NAVIGATOR_NOISE)):
                pass
        self.registration.build_latency(self.rng(Purpose.LATENCY))

    def navigator_snrs(self) -> list[float]:
        signals = shot_signals(self.navigator, self.shot)
        return [signals.snr(signal) for signal in signals.usual]

    def assumptions(self) -> list[str]:
        note = f"A navigator is displaced by a voxel for each {self.navigator.bandwidth_hz:g} Hz"
        return [f"{note} (assumed)."] if self.b0 else []

    def warnings(self) -> list[str]:
        notes = [*self._moved(), *signal_warnings(self.navigator, self.shot)]
        notes += ignored_key_warnings(self.navigator, self.b0, self.registration)
        if more_us := self.shot.ti_stretch_us:
            notes.append(
                Note(
                    "To make room, TI is {ms:.10g} ms longer than the protocol's, which "
                    "changes the contrast.",
                    ms=more_us / 1000,
                )
            )
        return notes

    def _moved(self) -> Iterator[str]:
        """A note if the keys do not describe the place of the sequence's own navigator."""
        if not (own := own_place(self.protocol)) or self.room == own.room:
            return
        if plays_alike(own.shot, self.shot) and not self.room.before:
            yield Note(
                "The navigator of {name} stays where it is, {own_ms:.10g} ms before the next "
                "train. After the train, a lead_time_ms of {ms:.10g} only has to fit; to move it, "
                "set navigator.placement or after_delay_ms.",
                name=self.protocol.name,
                own_ms=own.room.lead_us / 1000,
                ms=self.lead_time_ms,
            )
        elif not plays_alike(own.shot, self.shot):
            yield Note(
                "The navigator of {name} is moved. The file has {theirs}, and this scenario "
                "{ours}. `twin export` writes the file with it moved.",
                name=self.protocol.name,
                theirs=_place(own.placement, own.room),
                ours=_place(self.navigator.placement, self.room),
            )

    def foreseen_warnings(self) -> list[str]:
        if (median_ms := self.registration.latency.quantiles_ms(np.array([0.5]))) is None:
            return []
        shot, need_us = self.shot, to_us(self.navigator.recon_ms + float(median_ms[0]))
        need = f"the median latency with reconstruction is {need_us / 1000:.4g} ms"
        steps_us = [b.end_us - a.end_us for group in shot.groups() for a, b in pairwise(group)]
        notes, lead = [], f"the lead time {shot.least_lead_us / 1000:g} ms"
        if need_us > min(steps_us, default=need_us):
            notes.append(
                f"The navigators of a group will wait or be passed over: {need}, and one ends "
                f"every {min(steps_us) / 1000:g} ms."
            )
        if need_us > shot.least_lead_us and shot.newest_navigator.place != "after":
            which = "A group's last result will mostly" if steps_us else "Most results will"
            notes.append(f"{which} be late: {need}, and {lead}.")
        return notes

    def foreseen_waits_ms(self) -> Floats:
        latency, shares = self.registration.latency, np.linspace(0.0025, 0.9975, 200)
        if self.late != "wait" or (needs_ms := latency.quantiles_ms(shares)) is None:
            return super().foreseen_waits_ms()
        results_ms = newest_results_ms(self.shot, self.navigator.recon_ms + needs_ms)
        return np.maximum(results_ms - self.shot.least_lead_us / 1000, 0)

    def worst_case(self, repeats: int) -> WorstCase:
        latency_ms = self.registration.slowest_result_ms(RARE, 2 * self.protocol.nominal_us / 1e6)
        delays = Delays(self.shot, to_us(self.navigator.recon_ms) + to_us(latency_ms), repeats)
        fails = self.registration.has_failures()
        return WorstCase(
            decision_us=delays.decision_us(fails),
            overrun_us=delays.overrun_us,
            waits_us=delays.waits_us() if self.late == "wait" else 0,
            skips_decisions=fails or self.late == "drop",
        )


def _place(placement: Placement, room: Room) -> str:
    """The keys that put navigators in this place."""
    keys = [f"placement: {placement}", f"lead_time_ms: {room.lead_us / 1000:.10g}"]
    if room.after_delay_us is not None:
        keys.append(f"after_delay_ms: {room.after_delay_us / 1000:.10g}")
    return f"{{{', '.join(keys)}}}"
