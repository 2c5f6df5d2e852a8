"""The document of `twin check`."""

from collections.abc import Iterator
from typing import Any

from twin.report.differing_keys import differing_sections
from twin.report.document import Document, Section, Summary, Table
from twin.report.slice_room import slice_rows
from twin.report.small_print import labelled_values
from twin.report.words import clock, count, listed
from twin.results import CommandResult
from twin.scenario.yaml_loader import dump_yaml


def document(result: CommandResult[Any]) -> Document:
    """The timing, the labelled values, the assumptions, and each arm as it was resolved."""
    s = result.summary
    sections = _exam_sections(s) if "scans" in s else _scan_sections(s)
    sections.append(Section("Assumptions", bullets=s["assumptions"]))
    for name, arm in s["arms"].items():
        if "scans" in arm:
            sections.append(Section(f"Arm {name}", table=_exam_table(arm)))
        else:
            table, keys = Table(_timing_rows(arm)), dump_yaml(arm["scenario"])
            sections.append(Section(f"Arm {name}", _ignored_keys(arm), table=table, code=keys))
    verdict, warnings = "No errors found.", _warnings(s)
    if warnings:
        verdict = f"It can be run, but has {count(len(warnings), 'warning')}."
    return Document(
        title=f"twin check: {s['sequence']}",
        subtitle=s["scenario"]["description"],
        label=f"Check of {s['sequence']}: {count(len(warnings), 'warning')}",
        verdict=verdict,
        warnings=warnings,
        brief=[*sections, *differing_sections(s["differing_keys"], s["arms"])],
        ends_with_verdict=True,
    )


def _scan_sections(found: Summary, name: str = "") -> list[Section]:
    called = "the sequence" if found["sequence"] == "custom" else found["sequence"]
    title = f"Timing of {called}" + f", the scan {name}" * bool(name)
    sections = [
        Section(title, _ignored_keys(found), table=Table(_timing_rows(found))),
        Section("The sequence", table=labelled_values(found["sequence_values"])),
    ]
    if found["tracker_values"]:
        table = labelled_values(found["tracker_values"], "Tracker")
        sections.append(Section("The tracker", table=table))
    return sections


def _exam_sections(found: Summary) -> list[Section]:
    own = (part for name, scan in found["scans"].items() for part in _scan_sections(scan, name))
    return [*own, Section("The exam", table=_exam_table(found))]


def _exam_table(found: Summary) -> Table:
    def times(part: Summary) -> list[str]:
        return [clock(part["nominal_time_s"]), clock(part["longest_time_s"])]

    scans, slot_min = found["scans"].items(), found["scenario"]["exam"]["slot_min"]
    rows = [[f"{name}: {scan['sequence']}", *times(scan)] for name, scan in scans]
    rows.append([f"The exam, in a slot of {slot_min:g} min", *times(found)])
    return Table(rows, ["", "Nominal time", "With every repeat and rescan"])


def _warnings(s: Summary) -> list[str]:
    """Each warning once, after the arms that it holds for, unless the scenario itself has it."""
    arms: dict[str, list[str]] = {}
    for name, arm in s["arms"].items():
        for note in arm["warnings"]:
            if note not in s["warnings"]:
                arms.setdefault(note, []).append(name)
    return [*s["warnings"], *(f"For {listed(names)}: {note}" for note, names in arms.items())]


def _ignored_keys(found: Summary) -> str:
    if not (keys := ", ".join(found["resting_keys"])):
        return ""
    return (
        f"With tracker: {found['tracker']} no navigator plays, so these keys are ignored: {keys}."
    )


def _console_time_rows(found: Summary) -> list[tuple[str, str]]:
    if not (console_s := found["console_time_s"]):
        return []
    difference = found["nominal_time_s"] / console_s - 1
    return [
        ("Console's scan time", f"{clock(console_s)} ({console_s:g} s); twin {difference:+.1%}")
    ]


def _is_steady(found: Summary) -> bool:
    """Whether the sequence's own TR is from one excitation to the next, and not a whole shot's."""
    own_ms = found["sequence_values"].get("tr_ms", {}).get("value")
    return bool(own_ms and 2 * own_ms <= found["tr_ms"] + 0.001)


def _tr_text(found: Summary) -> str:
    pulses = f"{found['echo_spacing_ms']:.10g} ms, in shots of " * _is_steady(found)
    return f"{pulses}{found['tr_ms']:.10g} ms"


def _span(start_ms: float, length_ms: float) -> str:
    return f"{start_ms:.10g} to {start_ms + length_ms:.10g} ms"


def _train_rows(found: Summary) -> list[tuple[str, str]]:
    trains, rows = found["trains"], []
    if len(trains) == 1:
        name = "Trains" if found["slices"] else "Train"
        rows.append((name, _span(found["train_start_ms"], found["train_ms"])))
    for number, train in enumerate(trains if len(trains) > 1 else (), 1):
        parts = [_span(train["start_ms"], train["duration_ms"])]
        if ti_ms := train["inversion_to_centre_ms"]:
            parts.append(f"centre of k-space at {ti_ms:.10g} ms")
        if train["flip_deg"]:
            parts.append(f"{train['flip_deg']:g} deg")
        rows.append((f"Train {number}", ", ".join(parts)))
    if len(tes_ms := max((train["te_ms"] for train in trains), key=len)) > 1:
        rows.append(("TEs of each excitation", f"{', '.join(f'{ms:g}' for ms in tes_ms)} ms"))
    return rows


def _navigator_rows(found: Summary) -> Iterator[tuple[str, str]]:
    length_ms = found["navigator_ms"]
    for first_ms, *later_ms in found["navigator_groups_ms"]:
        if not later_ms:
            yield "Navigator", _span(first_ms, length_ms)
            continue
        span = _span(first_ms, later_ms[-1] + length_ms - first_ms)
        each = f"{len(later_ms) + 1} of {length_ms:g} ms, one every {later_ms[0] - first_ms:g} ms"
        yield "Navigators", f"{span}: {each}"


def _largest_lead_text(found: Summary) -> str:
    if (largest_ms := found["max_lead_time_ms"]) is not None:
        return f"{largest_ms:.10g} ms"
    return "any, since its time is inserted" if found["inserted_ms"] else "none"


def _timing_rows(found: Summary) -> list[tuple[str, str]]:
    longest_s = found["longest_time_s"]
    each = " in each concatenation" if found["slices"] else ""
    dummies = f", after {found['dummy_shots']} dummy{each}" * bool(found["dummy_shots"])
    rows = [
        ("Shots", f"{found['shots']}{dummies}"),
        ("Echoes", f"{found['echoes']}, {found['echo_spacing_ms']:.4g} ms apart"),
        ("TR", _tr_text(found)),
        ("Nominal scan time", f"{clock(found['nominal_time_s'])} ({found['nominal_time_s']:g} s)"),
        *_console_time_rows(found),
        ("With every allowed repeat", f"{clock(longest_s)} ({longest_s:g} s)"),
        *_train_rows(found),
        *slice_rows(found["slices"]),
    ]
    if found["navigator_ms"] is not None:
        rows += [
            *_navigator_rows(found),
            ("Lead time", f"{found['lead_time_ms']:.10g} ms"),
            ("Largest lead time that fits", _largest_lead_text(found)),
        ]
    if snrs := found["navigator_snr"]:
        word, shown = (" and ", snrs) if len(snrs) < 3 else (" to ", (min(snrs), max(snrs)))
        rows.append(("Navigator's SNR", word.join(f"{snr:.3g}" for snr in shown)))
    if image := found["image"]:
        shape = " × ".join(map(str, image["shape"]))
        voxel = " × ".join(f"{mm:.3g}" for mm in image["voxel_mm"])
        rows.append(("Image", f"{shape} voxels of {voxel} mm, {count(image['coils'], 'coil')}"))
    volumes = ", ".join(f"{name} {ml:,.0f}" for name, ml in found["head_ml"].items())
    rows.append(("Head's tissues, ml", volumes))
    optional = {
        "inversion_to_train_ms": ("Inversion to train, before any stretch", "{:.10g} ms"),
        "train_to_centre_ms": ("Train's start to the centre of k-space", "{:.10g} ms"),
        "csf_null_ti_ms": ("TI that nulls CSF", "{:.10g} ms"),
        "fat_null_ms": ("Inversion to fat's null", "{:.0f} ms"),
        "after_train_slack_ms": ("Navigator after the train to next train", "{:.10g} ms"),
        "inserted_ms": (
            "Inserted into each shot" if _is_steady(found) else "Inserted into each TR",
            "{:.10g} ms",
        ),
        "motion_files": ("Motion files read", "{}"),
    }
    return rows + [
        (name, text.format(found[k])) for k, (name, text) in optional.items() if found[k]
    ]
