"""The keys that cannot change a scenario's metrics, as far as that shows without a scan."""

from collections.abc import Collection, Mapping

from sequences.console import ConsoleSettings
from sequences.protocol import SequenceError
from twin.metrics.table import IN_SLOT, OF_RESCANS, USABLE_IN_SLOT, scan_and_metric
from twin.scan.build import build
from twin.scenario.exam import ONLY, key_in
from twin.scenario.model import Scenario, scans_of
from twin.studies.cells import Cell


def unused_keys(scenario: Scenario, metrics: Collection[str]) -> dict[str, str]:
    """Each key, or section of keys, that has no effect on these metrics, with the reason.

    A key of a whole exam has none if it has none in any scan.
    """
    scans = scans_of(scenario)
    by_scan = {name: _unused_in_scan(scan, asked_of(name, metrics)) for name, scan in scans.items()}
    if scenario.exam is None:
        return by_scan[ONLY]
    found = {}
    for name, unused in by_scan.items():
        for key, reason in unused.items():
            found[key_in(name, key)] = reason
            if all(why_unused(key, other) for other in by_scan.values()):
                found[key] = reason
    if not {IN_SLOT, USABLE_IN_SLOT} & {*metrics}:
        found["exam.slot_min"] = "it only counts the exams that end in their slot"
    return found


def asked_of(scan: str, metrics: Collection[str]) -> list[str]:
    """These metrics as one scan must give them. Its rescan moves an exam's later scans."""
    own = [metric for of, metric in map(scan_and_metric, metrics) if of in (scan, ONLY)]
    return [*own, *OF_RESCANS] if scan else own


def _unused_in_scan(scenario: Scenario, metrics: Collection[str]) -> dict[str, str]:
    found = scenario.ignored_keys()
    if not plays_lead_time(scenario):
        reason = "the navigator plays after the train, and has the sequence's gap"
        found.setdefault("lead_time_ms", reason)
    if "max_repeats" in metrics:
        found.pop("policy.max_repeats", None)
    if not {"needless_repeats", "missed_shots"} & {*metrics}:
        found["tolerance_mm"] = "it only counts needless repeats and missed shots"
    if not {*OF_RESCANS} & {*metrics}:
        found["rescan_above_mm"] = found["rescan_uncorrected_percent"] = "it only decides rescans"
    if not _needs_image(scenario, metrics):
        found["image"] = "no metric of the image is asked for"
    if not _sees_subjects_field(scenario, metrics, found):
        found["b0"] = "neither the navigators nor these metrics see it"
    if not (_asks_for("image_", metrics) or _echoes_set_timing(scenario)):
        found["sequence.bandwidth_hz"] = "only the image sees it"
        if not _asks_for("phase_", metrics):
            found.setdefault("sequence.te_ms", "only the image and the phase error see it")
    return found


def _echoes_set_timing(scenario: Scenario) -> bool:
    """Whether the slices' trains are as long as their TEs and their readouts make them."""
    sequence = scenario.sequence
    return isinstance(sequence, ConsoleSettings) and sequence.is_2d and not sequence.echo_spacing_ms


def _sees_subjects_field(
    scenario: Scenario, metrics: Collection[str], unused: Mapping[str, str]
) -> bool:
    in_navigators = scenario.navigator.b0 is not None and not why_unused("navigator.b0", unused)
    in_main_scan = scenario.image is None or scenario.image.b0 is not None
    has_phase = scenario.sequence.protocol().contrast.readout == "gre"
    is_imaged = bool(scenario.image) and _asks_for("image_", metrics)
    return in_navigators or (
        in_main_scan and (is_imaged or (has_phase and _asks_for("phase_", metrics)))
    )


def _asks_for(prefix: str, metrics: Collection[str]) -> bool:
    return any(metric.startswith(prefix) for metric in metrics)


def plays_lead_time(scenario: Scenario) -> bool:
    """Whether the lead time moves a navigator, packs slices or inserts time.

    After the train of a 3D sequence that keeps its TR, it only has to fit.
    """
    if scenario.navigator.placement != "after-train" or scenario.sequence.protocol().slices:
        return True
    too_long_ms = scenario.sequence.protocol().tr_us / 1000
    try:
        _ = build(scenario.model_copy(update={"lead_time_ms": too_long_ms})).timing
    except SequenceError:
        return False
    return True


def why_unused(key: str, unused: Mapping[str, str]) -> str:
    """The reason that `unused_keys` gives for a key or for its section; empty if it is used."""
    steps = key.split(".")
    sections = (".".join(steps[: n + 1]) for n in range(len(steps)))
    return next((unused[section] for section in sections if section in unused), "")


def without_unused_image(cell: Cell, metrics: Collection[str]) -> Cell:
    """An image takes as long as hundreds of scans, so it is made only if these metrics need it."""
    unused = {
        key_in(name, "image"): "none"
        for name, scan in scans_of(cell.scenario).items()
        if scan.image and not _needs_image(scan, asked_of(name, metrics))
    }
    return cell.overridden(unused, "the study") if unused else cell


def _needs_image(scenario: Scenario, metrics: Collection[str]) -> bool:
    if (image := scenario.image) is None:
        return False
    sets_phase = scenario.image_b0 != scenario.b0 and _asks_for("phase_", metrics)
    return image.retrospective or sets_phase or _asks_for("image_", metrics)
