"""The keys of a run's summary and of a check's. docs/reference.md is generated from them."""

from typing import Any, TypedDict

from twin.imaging.scores import ImageScores
from twin.metrics.phase import PhaseMetrics
from twin.metrics.residuals import Metrics
from twin.metrics.slices import SliceLayout, SliceMetrics
from twin.storage.results import Heading
from twin.tracking.navigator.summary import NavigatorSummary

Values = dict[str, dict[str, Any]]
"""Each key of a section, with its value, label and source."""


class ContrastMetrics(TypedDict, total=False):
    """The metric that only a FLAIR has."""

    csf_over_white: float
    """In a FLAIR: the signal of CSF over that of white matter at the centre of k-space, as the RMS
    over the kept trains."""


class ScanMetrics(Metrics, SliceMetrics, ContrastMetrics, PhaseMetrics, ImageScores):
    """What a study keeps of one scan."""


class RescanMetrics(TypedDict):
    """The metrics of a scan that has a limit for rescans."""

    rescan_percent: float
    """The share of scans that are done again."""
    expected_time_s: float
    """The time of the scan and any rescan."""
    unusable_percent: float
    """The share of scans that are still over the limit after a rescan."""
    residual_kept_mm: float
    """The weighted residual of the better try."""


class ExamMetrics(TypedDict):
    """The metrics that only a whole exam has."""

    usable_in_slot_percent: float
    """The share of exams that end in their slot with every scan usable."""
    in_slot_percent: float
    """The share of exams that end in their slot, if only just."""
    all_usable_percent: float
    """The share of exams with every scan usable. A scan with no limit is, unless it loses track."""
    exam_time_min: float
    """The time of the set-up, the scans, their rescans and the gaps."""
    expected_time_s: float
    """The exam's time in seconds."""


class Remarks(TypedDict):
    """What a reader should know of a scan, whether it is played or only checked."""

    warnings: list[str]
    """What may make the result mislead."""
    assumptions: list[str]
    """What the result takes for granted."""
    sequence_values: Values
    """Each key of the sequence, with its value, label and source."""
    tracker_values: Values
    """Each key of the tracker, with its value, label and source."""


class RunSummary(Heading, ScanMetrics, NavigatorSummary, Remarks):
    """What a run's `summary.json` holds, beside the keys that were `overridden`."""

    inputs: dict[str, str]
    """The SHA-256 of each input file, by its path as typed."""
    uncorrected_weighted_mm: float
    """The weighted residual of the same subject with no tracker."""
    tolerance_mm: float
    """The residual above which a train counts as corrupted."""
    inversion_ms: float | None
    """The length of the inversion; null with none, and among slices."""
    train_to_centre_ms: float
    """From a TR's first readout to the centre of k-space, in the middle slice if 2D."""
    slice_layout: SliceLayout | None
    """Where the slices lie; null in 3D."""
    fov_xyz_mm: list[float]
    """The FOV along x, y and z."""


class SliceRoom(TypedDict):
    """Where a TR's slices lie, and what its navigators cost. Times count from the lead-in."""

    count: int
    """The number of slices."""
    concatenations: int
    """The number of concatenations."""
    in_a_tr: int
    """How many slices a TR holds."""
    train_ms: float
    """The length of one slice's train."""
    train_starts_ms: list[float]
    """When each train of a TR starts."""
    inversion_starts_ms: list[float]
    """When each train's inversion starts. One that is negative plays in the TR before."""
    pitch_ms: float | None
    """The usual time from one slice's train to the next."""
    pitch_without_navigator_ms: float | None
    """The pitch of the plain sequence."""
    lead_time_played_ms: float | None
    """The lead time that the schedule leaves, which may exceed the stated one."""
    most_slices: int
    """The most slices that would fit."""
    most_slices_without_navigator: int
    """The most slices that would fit the plain sequence."""
    shortest_tr_ms: float
    """The shortest TR that would fit."""
    shortest_tr_without_navigator_ms: float
    """The shortest TR that would fit the plain sequence."""


class PlannedImage(TypedDict):
    """The grid and the coils of the image that a scan would give."""

    shape: tuple[int, ...]
    """The voxels along each axis."""
    voxel_mm: list[float]
    """The size of a voxel."""
    coils: int
    """The number of receive coils."""


class PlannedTrain(TypedDict):
    """The train of one contrast. Spin echoes have no `flip_deg` and no `te_ms`."""

    start_ms: float
    """When the train starts in the shot."""
    duration_ms: float
    """The length of the train."""
    inversion_to_centre_ms: float | None
    """From the inversion to the centre of k-space."""
    flip_deg: float | None
    """The excitation angle."""
    te_ms: list[float]
    """The echo times."""
    bandwidth_hz: float
    """The bandwidth per pixel."""


class CheckedScan(Remarks):
    """What a check finds of one scenario or arm. A time that the shot does not have is None."""

    sequence: str
    """The sequence's name."""
    shots: int
    """The number of shots that keep data."""
    dummy_shots: int
    """The number of shots that open the scan, and keep no data."""
    echoes: int
    """The echoes in a train."""
    slices: SliceRoom | None
    """The schedule of 2D slices; null in 3D."""
    tr_ms: float
    """The time from shot to shot, with no time inserted."""
    echo_spacing_ms: float
    """The time from echo to echo."""
    train_ms: float
    """From the start of a shot's first train to the end of its last."""
    trains: list[PlannedTrain]
    """The train of each contrast."""
    inversion_to_train_ms: float | None
    """From the inversion to the start of the train."""
    train_to_centre_ms: float
    """From the start of the train to the centre of k-space."""
    nominal_time_s: float
    """The time of the sequence with no navigator and no repeat."""
    console_time_s: float | None
    """The console's own scan time, if the scenario states it."""
    tracker: str
    """The tracker's kind."""
    resting_keys: list[str]
    """The keys that this tracker ignores."""
    navigator_ms: float | None
    """The duration of a navigator."""
    navigator_start_ms: float | None
    """When the shot's first navigator starts."""
    navigator_groups_ms: list[list[float]]
    """When each navigator of each group starts."""
    navigator_snr: list[float] | None
    """The SNR of each navigator of a shot."""
    train_start_ms: float
    """When the shot's first train starts."""
    lead_time_ms: float | None
    """The scenario's lead time."""
    max_lead_time_ms: float | None
    """The largest lead time that fits."""
    after_train_slack_ms: float | None
    """From the navigator after a train to the next train."""
    inserted_ms: float
    """The time that each TR gains for the navigator."""
    csf_null_ti_ms: float | None
    """The TI that nulls CSF, measured as `ti_ms` is."""
    fat_null_ms: float | None
    """How long after the inversion fat has no signal."""
    image: PlannedImage | None
    """The image that the scan would give."""
    motion_files: int
    """The number of traces that a glob matched."""
    scenario: dict[str, Any]
    """Every key, resolved."""


class ListedScan(CheckedScan):
    """A checked scan with what only a reader needs."""

    longest_time_s: float
    """The longest that a scan can take, with every repeat and wait. Each result is taken to be as
    slow as its latency allows: for a log-normal one, the value that one in a million exceeds. A
    `measured` latency, and failures that the scenario does not state, are not foreseen."""
    head_ml: dict[str, float]
    """The volume of each tissue of the head."""


class CheckSummary(ListedScan):
    """What `twin check --json` prints."""

    arms: dict[str, ListedScan]
    """The same keys for each arm."""
    differing_keys: dict[str, Any]
    """Each key in which the arms differ, with its value in each."""
