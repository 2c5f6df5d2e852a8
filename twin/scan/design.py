"""A scan's design, as the programmer of its sequence needs it. Nothing is scanned."""

from typing import Any, TypedDict

from policies.policy import PolicySettings
from sequences.blocks import Block, NavigatorBlock, Preparation, Readout, Shot
from sequences.slices import EMPTY
from twin.plugins import is_built_in
from twin.scan.build import Scan
from twin.scan.longest_time import longest_time_us, most_repeats
from twin.scan.summaries import Remarks
from twin.storage.results import Heading


class TimedBlock(TypedDict):
    """A block of a shot, with its times as `twin check` counts them."""

    block: str
    """t2-preparation, inversion, train, navigator or closing-navigator."""
    number: int | None
    """Among several of its sort, from 1. An inversion has that of its slice's train."""
    start_ms: float
    """When the block starts in the shot."""
    duration_ms: float
    """The length of the block."""
    takes_fov: bool
    """Whether the FOV is updated at its start."""
    due_ms: float | None
    """When a navigator's result is needed. A time past TR lies in the next shot."""


class PolicyRule(TypedDict):
    """What is done with each estimate."""

    kind: str
    """The policy's kind."""
    is_plugin: bool
    """Whether the policy is a user's own."""
    steps: list[str]
    """The rule, in sentences."""
    constants: dict[str, Any]
    """The policy's keys that have an effect."""
    repeats: bool
    """Whether a shot can be repeated."""


class ScanDesign(Remarks):
    """One scan."""

    sequence: str
    """The sequence's name."""
    tr_ms: float
    """The time from shot to shot, as played."""
    inserted_ms: float
    """The part of that TR which was inserted for the navigator."""
    shots: int
    """The number of shots that keep data."""
    dummy_shots: int
    """The number of shots that open the scan, and keep no data."""
    echoes: int
    """The echoes in a train."""
    echo_spacing_ms: float
    """The time from echo to echo."""
    slices_in_order: list[list[int]]
    """For each concatenation, the slice of each train, from 1 for the lowest; none in 3D."""
    nominal_time_s: float
    """The time of the sequence with no navigator and no repeat."""
    longest_time_s: float
    """The longest that a scan can take."""
    blocks: list[TimedBlock]
    """The blocks of one shot."""
    tracker: dict[str, Any]
    """The scenario's section `tracker`."""
    navigator: dict[str, Any] | None
    """The scenario's section `navigator`, if navigators play."""
    late: str
    """What happens to a late result."""
    on_failure: str
    """What happens after a failed registration."""
    timeout_ms: float | None
    """When a registration is given up, if ever."""
    policy: PolicyRule
    """What is done with each estimate."""


class ExportSummary(Heading):
    """What `twin export --json` prints."""

    file: str
    """The name of the file that was written."""
    description: str
    """The scenario's description."""
    pulseq: dict[str, Any] | None
    """What a Pulseq file holds; None for the sheet."""
    unused_arms: list[str]
    """The scenario's arms, none of which was exported."""
    scans: dict[str, ScanDesign]
    """The scans of an exam by name, or else the only one under an empty name."""


def design_of(scan: Scan) -> ScanDesign:
    """Raises SequenceError if the scan cannot be played."""
    scenario, protocol, shot = scan.scenario, scan.protocol, scan.timing
    rows = protocol.slices.in_slot.tolist() if protocol.slices else []
    keys = scenario.resolved()
    return {
        "sequence": protocol.name,
        "tr_ms": shot.tr_us / 1000,
        "inserted_ms": shot.inserted_us / 1000,
        "shots": protocol.shots,
        "dummy_shots": protocol.dummy_shots,
        "echoes": protocol.echoes,
        "echo_spacing_ms": protocol.echo_spacing_us / 1000,
        "slices_in_order": [[index + 1 for index in row if index != EMPTY] for row in rows],
        "nominal_time_s": protocol.nominal_us / 1e6,
        "longest_time_s": longest_time_us(scan) / 1e6,
        "blocks": _blocks(shot, closes=most_repeats(scan) > 0),
        "tracker": keys["tracker"],
        "navigator": keys["navigator"] if scenario.plays_navigators else None,
        "late": scenario.late,
        "on_failure": scenario.on_failure,
        "timeout_ms": scenario.registration.gives_up_ms() if scenario.plays_navigators else None,
        "policy": _rule(scan),
        "warnings": scan.warnings() + scan.tracking.foreseen_warnings(),
        "assumptions": scan.assumptions(),
        "sequence_values": scenario.sequence_values(),
        "tracker_values": scenario.tracker_values(),
    }


def _blocks(shot: Shot, closes: bool) -> list[TimedBlock]:
    navigators = sorted(shot.navigators, key=shot.shown_start_us)

    def timed(name: str, block: Block, others: tuple[Block, ...] | list[Any]) -> TimedBlock:
        start_us, due_us = shot.lead_in_us + block.start_us, None
        if isinstance(block, NavigatorBlock) and block.place != "closing":
            start_us = shot.shown_start_us(block)
            due_us = start_us + block.duration_us + shot.lead_us(block)
        return {
            "block": name,
            "number": others.index(block) + 1 if len(others) > 1 else None,
            "start_ms": start_us / 1000,
            "duration_ms": block.duration_us / 1000,
            "takes_fov": isinstance(block, Readout) and block.takes_fov,
            "due_ms": None if due_us is None else due_us / 1000,
        }

    inversions = [pulse for pulse in shot.pulses if isinstance(pulse, Preparation)]
    found = [timed("inversion", block, inversions) for block in inversions]
    if inversions and (t2_prep_ms := shot.protocol.contrast.t2_prep_ms):
        found += [
            one
            | {
                "block": "t2-preparation",
                "start_ms": one["start_ms"] - t2_prep_ms,
                "duration_ms": t2_prep_ms,
            }
            for one in found
        ]
    found += [timed("train", block, shot.readouts) for block in shot.readouts]
    found += [timed("navigator", block, navigators) for block in navigators]
    closing = shot.closing if closes and not shot.tail else ()
    found.sort(key=lambda one: one["start_ms"])
    return found + [timed("closing-navigator", block, closing) for block in closing]


def _rule(scan: Scan) -> PolicyRule:
    policy, has_frames = scan.policy, not scan.scenario.plays_navigators
    is_plugin = not is_built_in(type(policy))
    # A plug-in that extends a built-in policy need not follow that policy's rule.
    rule = (
        PolicySettings.rule if is_plugin and "rule" not in vars(type(policy)) else type(policy).rule
    )
    keys = policy.model_dump(mode="json") | {"max_repeats": scan.scenario.max_repeats}
    unused = {"kind", *policy.ignored_keys()}
    return {
        "kind": policy.kind,
        "is_plugin": is_plugin,
        "steps": rule(policy, has_frames),
        "constants": {key: value for key, value in keys.items() if key not in unused},
        "repeats": most_repeats(scan) > 0,
    }
