"""What a scenario would do, without running it."""

from typing import Any, TypedDict

from sequences.blocks import Shot, shot_of
from sequences.magnetisation import csf_null_us, fat_null_us
from sequences.settings import listed
from twin.random_streams import Purpose
from twin.scan.build import Scan, build, planned_scans
from twin.scan.exam import exam_time_s, exam_warnings, merged_notes
from twin.scan.longest_time import longest_time_us
from twin.scan.slice_room import slice_room
from twin.scan.summaries import CheckedScan, CheckSummary, ListedScan, PlannedImage, PlannedTrain
from twin.scenario.model import for_subject, motion_files
from twin.scenario.overrides import differing_keys
from twin.scenario.source import Source

_SAME_TIME = 0.05
"""The share by which the twin's scan time may differ from a console's."""


class CheckedExam(TypedDict):
    """What a check finds of an exam, or of an arm that is one."""

    sequence: str
    """The names of the exam's sequences."""
    scans: dict[str, ListedScan]
    """The check of each scan, by its name."""
    nominal_time_s: float
    """The scans' nominal times, with the set-up and the gaps."""
    longest_time_s: float
    """The longest exam, with every allowed repeat, and a rescan of each scan that has a limit."""
    warnings: list[str]
    """What may make the result mislead."""
    assumptions: list[str]
    """What the result takes for granted."""
    scenario: dict[str, Any]
    """Every key, resolved."""


class ExamCheckSummary(CheckedExam):
    """What `twin check --json` prints for an exam."""

    arms: dict[str, CheckedExam]
    """The same keys for each arm."""
    differing_keys: dict[str, Any]
    """Each key in which the arms differ, with its value in each."""


def check(source: Source) -> CheckSummary | ExamCheckSummary:
    """The timing of a scenario and of each of its arms. Every input file is read."""
    sources = {name: source.arm(name) for name in source.resolve().arms}
    own, arms = _whole(source), {name: _whole(arm) for name, arm in sources.items()}
    differing = differing_keys({name: arm["scenario"] for name, arm in arms.items()})
    found = {**own, "arms": arms, "differing_keys": differing}
    return source.typed_paths().shown(found)  # type: ignore[no-any-return]


def check_one(source: Source, connect: bool = False) -> CheckedScan:
    """The timing of a scenario without its arms. With `connect`, a user's server must answer."""
    return _checked(source, build(source.resolve()), connect)


def _checked(source: Source, scan: Scan, connect: bool = False) -> CheckedScan:
    scenario = scan.scenario
    with source.named_in_errors():
        protocol, shot, tracking = scan.protocol, scan.timing, scan.tracking
        scan.check_image()
    files = motion_files(scenario)
    for subject in range(len(files)):
        for_subject(scenario, subject, files).motion.build(tracking.rng(Purpose.MOTION))
    tracking.check(connect)
    if not scenario.head.is_shipped:
        tracking.load_head()
    scanned = build(for_subject(scenario, scenario.subject, files))
    scanned.scenario.input_hashes()
    navigators = shot.navigators
    return {
        "sequence": protocol.name,
        "shots": protocol.shots,
        "dummy_shots": protocol.dummy_shots,
        "echoes": protocol.echoes,
        "slices": slice_room(scan),
        "tr_ms": protocol.tr_us / 1000,
        "echo_spacing_ms": protocol.echo_spacing_us / 1000,
        "train_ms": shot.train_us / 1000,
        "trains": _trains(shot),
        "inversion_to_train_ms": _ms(protocol.ti_us),
        "train_to_centre_ms": protocol.to_centre_us / 1000,
        "nominal_time_s": protocol.nominal_us / 1e6,
        "console_time_s": getattr(scenario.sequence, "console_time_s", None),
        "tracker": scenario.tracker.kind,
        "tracker_values": scenario.tracker_values(),
        "resting_keys": list(scenario.tracker.ignored_sections),
        "navigator_ms": navigators[0].duration_us / 1000 if navigators else None,
        "navigator_start_ms": _ms(min(map(shot.shown_start_us, navigators), default=None)),
        "navigator_groups_ms": _groups_ms(shot),
        "navigator_snr": tracking.navigator_snrs(),
        "train_start_ms": (shot.lead_in_us + shot.train_start_us) / 1000,
        "lead_time_ms": scenario.lead_time_ms if navigators else None,
        "max_lead_time_ms": _ms(shot.max_lead_us),
        "after_train_slack_ms": _ms(shot.after_slack_us),
        "inserted_ms": shot.inserted_us / 1000,
        "csf_null_ti_ms": _csf_null_ti_ms(scan),
        "fat_null_ms": _ms(fat_null_us(shot_of(protocol))),
        "warnings": scanned.warnings() + tracking.foreseen_warnings() + _console_time(scan),
        "image": _image(scan),
        "motion_files": len(files),
        "sequence_values": scenario.sequence_values(),
        "assumptions": scanned.assumptions(),
        "scenario": scenario.resolved(),
    }


def _whole(source: Source) -> ListedScan | CheckedExam:
    if (exam := (scenario := source.resolve()).exam) is None:
        return _listed(source)
    scans = {name: _listed(source.scan(name)) for name, _ in exam.scans}
    planned = planned_scans(scenario)
    tries = [name for name, scan in planned.items() for _ in range(1 + scan.scenario.has_rescans)]
    warnings = merged_notes({name: scan["warnings"] for name, scan in scans.items()})
    return {
        "sequence": " + ".join(scan["sequence"] for scan in scans.values()),
        "scans": scans,
        "nominal_time_s": exam_time_s(exam, [scan["nominal_time_s"] for scan in scans.values()]),
        "longest_time_s": exam_time_s(exam, [scans[name]["longest_time_s"] for name in tries]),
        "warnings": exam_warnings(planned, exam) + warnings,
        "assumptions": merged_notes({name: scan["assumptions"] for name, scan in scans.items()}),
        "scenario": scenario.resolved(),
    }


def _listed(source: Source) -> ListedScan:
    found = _checked(source, scan := build(source.resolve()))
    volumes_ml = scan.scenario.head.load().volumes_ml()
    return {
        **found,
        "longest_time_s": longest_time_us(scan) / 1e6,
        "head_ml": {tissue: round(ml, 1) for tissue, ml in volumes_ml.items()},
    }


def _trains(shot: Shot) -> list[PlannedTrain]:
    """The train of each contrast as it is played, in the volume or in the first slice."""
    found: list[PlannedTrain] = []
    for readout, train in zip(shot.contrast_readouts, shot.protocol.trains, strict=True):
        centre_us = readout.start_us + int(readout.echo_offsets_us[shot.protocol.centre_echo])
        inversion_us = shot.first_slab[0].start_us
        found.append(
            {
                "start_ms": (shot.lead_in_us + readout.start_us) / 1000,
                "duration_ms": readout.duration_us / 1000,
                "inversion_to_centre_ms": _ms(shot.ti_us and centre_us - inversion_us),
                "flip_deg": train.contrast.flip_deg if train.te_ms else None,
                "te_ms": list(train.te_ms),
                "bandwidth_hz": train.bandwidth_hz,
            }
        )
    return found


def _groups_ms(shot: Shot) -> list[list[float]]:
    """When each navigator of each group starts."""
    groups = (group for group in shot.groups() if group != shot.closing)
    return sorted(sorted(shot.shown_start_us(block) / 1000 for block in group) for group in groups)


def _console_time(scan: Scan) -> list[str]:
    """A console with reacquisition lists its repeats too, so a stated cap may count."""
    scenario, protocol = scan.scenario, scan.protocol
    if not (console_s := getattr(scenario.sequence, "console_time_s", None)):
        return []
    nominal_s = protocol.nominal_us / 1e6
    repeats_s = (scenario.policy.max_repeats or 0) * protocol.tr_us / 1e6
    if any(abs(s / console_s - 1) <= _SAME_TIME for s in (nominal_s, nominal_s + repeats_s)):
        return []
    difference = nominal_s / console_s - 1
    return [
        f"The nominal scan time of {nominal_s:.0f} s is {abs(difference):.0%} "
        f"{'longer' if difference > 0 else 'shorter'} than the console's {console_s:.0f} s, so the "
        "sequence may not be the console's. Compare its matrix, acceleration, calibration_lines, "
        "oversampling, partial_fourier, shutter, averages, concatenations and dummy_shots. If the "
        "console's time has reacquisitions, give their number as policy.max_repeats."
    ]


def _csf_null_ti_ms(scan: Scan) -> float | None:
    """The TI that nulls CSF, measured as the sequence's `ti_ms` is, or else to the train."""
    protocol = scan.protocol
    null_us = csf_null_us(shot_of(protocol))
    ti_ms = next(iter(listed(getattr(scan.scenario.sequence, "ti_ms", None))), None)
    if null_us is None or protocol.ti_us is None:
        return None
    return round(null_us / 1000 + (ti_ms - protocol.ti_us / 1000 if ti_ms else 0), 1)


def _image(scan: Scan) -> PlannedImage | None:
    if scan.scenario.image is None:
        return None
    from twin.imaging.plan import plan_image

    plan = plan_image(scan.protocol, scan.scenario.image)
    grid = plan.sampling.grid
    return {"shape": grid.shape, "voxel_mm": grid.voxel_mm.tolist(), "coils": len(plan.coils)}


def _ms(time_us: int | None) -> float | None:
    return None if time_us is None else time_us / 1000
