"""Which controls the page shows, in which groups, and how far their sliders reach."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache

from sequences.protocol import SequenceError
from twin.explore.board import SHARED
from twin.explore.controls import Control, SliderRange, control_of
from twin.explore.pair import differences
from twin.explore.shot import LEAD
from twin.explore.whiteboard import Whiteboard
from twin.scenario.exam import scan_and_key
from twin.scenario.model import SECTIONS
from twin.studies.unused_keys import why_unused
from twin.studies.varied_keys import is_within

_LATENCY, _CAP = "registration.latency.", "policy.max_repeats"
GROUPS = {
    "Timing": {LEAD: "", "sequence.ti_ms": "TI"},
    "Tracking": {
        "tracker.kind": "",
        "tracker.latency_ms": "",
        "tracker.rate_hz": "Frame rate",
        "tracker.update_every_echoes": "Echoes a move",
        "navigator.kind": "",
        "navigator.duration_ms": "",
        "navigator.placement": "",
        "registration.kind": "",
        f"{_LATENCY}kind": "",
        **{_LATENCY + key: "" for key in ("path", "ms", "median_ms", "low_ms", "high_ms")},
        f"{_LATENCY}server.ms": "Server's time",
        "late": "Late results",
    },
    "Decisions": {"policy.kind": "", "policy.threshold_mm": "", _CAP: "Cap"},
    "People, in both designs": {
        "motion.kind": "Population",
        **{f"motion.{key}": "" for key in ("path", "format", "interval_s", "age", "scale")},
        "subjects": "People",
    },
    "Exam": {
        "exam.slot_min": "",
        "exam.setup_min": "Set-up",
        "rescan_uncorrected_percent": "Rescans",
    },
}
"""The keys that always have a control if the design has them, each with any label of its own."""
_KEPT_RANGES = 500
_OF_PEOPLE = "How many people meet both designs. More give narrower intervals, and take longer."
_MORE_THAN_FITS, _LONG_LEAD_MS = 1.15, 1200


class ControlPanel:
    """Lays out the controls. A slider keeps its range while its value stays within that."""

    def __init__(self, whiteboard: Whiteboard) -> None:
        self._whiteboard = whiteboard
        self._spans = LRUCache[Hashable, SliderRange](_KEPT_RANGES)

    def groups(self) -> dict[str, list[Control]]:
        """The usual controls, and those of other keys that were asked for or that differ."""
        board, controls = self._whiteboard.board, self.usable()
        groups = {
            title: [
                entry
                for key, label in labels.items()
                if key in controls and not (key == "sequence.ti_ms" and not controls[key].value)
                for entry in replace(controls[key], label=label or controls[key].label).entries()
            ]
            for title, labels in GROUPS.items()
            if title != "Exam" or board.scenario.exam
        }
        usual = {key for title in groups for key in GROUPS[title]}
        differing = (scan_and_key(k)[1] for k in differences(board.today.resolve(), board.scenario))
        others = [
            k for k in {**self._whiteboard.added, **dict.fromkeys(differing)} if k not in usual
        ]
        others = [key if key in controls else f"{key}.kind" for key in others]
        groups["Other keys"] = [
            replace(controls[key], label=key)
            for key in dict.fromkeys(others)
            if key in controls and key not in usual
        ]
        return {title: list(map(self._with_span, own)) for title, own in groups.items()}

    def usable(self) -> dict[str, Control]:
        """Every control but those that the tracker leaves out, with the values that count."""
        board = self._whiteboard.board
        scan, shot = board.scans[board.scan], self._whiteboard.shot
        unused = scan.ignored_keys()
        if shot and not shot.reach_ms and not self._whiteboard.problem:
            unused.setdefault(LEAD, "the navigator plays after the train, and has the whole gap")
        controls = self._whiteboard.controls()
        controls["subjects"] = replace(controls["subjects"], value=board.people, help=_OF_PEOPLE)
        with suppress(SequenceError):  # Its default follows from the shots.
            controls[_CAP] = replace(controls[_CAP], value=scan.max_repeats)
        return {
            key: replace(
                control,
                why_unused="" if key.split(".")[0] in SHARED else why_unused(key, unused),
            )
            for key, control in controls.items()
            if not any(is_within(key, section) for section in scan.tracker.ignored_sections)
        }

    def draft_fields(self) -> tuple[list[Control], list[Control]]:
        """The controls of the keys that a draft asks for, and of its section's other keys."""
        if not (draft := self._whiteboard.draft):
            return [], []
        model = SECTIONS[draft.section].table[draft.keys["kind"]]
        names = dict.fromkeys([*draft.questions, *model.model_fields])
        fields = [control_of(model, name, "", draft.keys.get(name)) for name in names]
        fields = [
            replace(one, help=draft.questions.get(one.key, "").replace("`", "") or one.help)
            for one in fields
            if one.key != "kind" and not one.takes_file
        ]
        return fields[: len(draft.questions)], fields[len(draft.questions) :]

    def _with_span(self, control: Control) -> Control:
        if not control.is_number:
            return control
        board, shot = self._whiteboard.board, self._whiteboard.shot
        reach = 0.0
        if shot and shot.reach_ms and control.key == LEAD:
            fits_ms = min(shot.found["max_lead_time_ms"] or 0, _LONG_LEAD_MS)
            reach = _MORE_THAN_FITS * max(shot.reach_ms, fits_ms)
        name = board.proposal.name, board.scan, control.owner, control.key, round(reach)
        span = self._spans.get(name)
        if not span or not span.low - span.step <= control.value <= span.high:
            span = self._spans[name] = control.wide_span(reach)
        return replace(control, span=span)
