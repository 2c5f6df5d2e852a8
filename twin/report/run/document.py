"""The document of one scan."""

from functools import partial

import numpy as np

from twin.anatomy.grid import Image
from twin.metrics.table import (
    METRICS,
    NRMSE_BY_ECHO,
    OVERHEAD,
    PHASE_ERROR,
    RESIDUAL,
    SSIM,
    T1_ERROR,
    TRACKING,
    millimetres,
)
from twin.report import changes
from twin.report.colours import BAD
from twin.report.document import Document, Headline, Plot, Section, Table
from twin.report.run import plots
from twin.report.run.signal import navigator_sections
from twin.report.run.slices import slice_sections, tr_section
from twin.report.run.verdict import (
    against_uncorrected,
    at_resolution,
    budget_by_cause,
    is_tracked,
    metric_text,
    rescan_text,
    verdict,
    warnings,
)
from twin.report.small_print import labelled_values, resolved_scenario, rests_on
from twin.report.words import count, sentences
from twin.scan.result import ScanResult
from twin.scenario.yaml_loader import dump_yaml
from twin.tracking.navigator.snapshot import Snapshot

_TRACKING_ERRORS = (TRACKING, "tracking_error_p95_mm")
_OF_CONTRASTS = (NRMSE_BY_ECHO, T1_ERROR)
_D_PRIME, _UNCORRECTED = "image_lesion_detectability", "uncorrected_image_ssim"
_IN_TERMINAL = (
    RESIDUAL,
    "scan_time_s",
    "repeats",
    *_TRACKING_ERRORS,
    PHASE_ERROR,
    SSIM,
    "image_nrmse",
    *_OF_CONTRASTS,
    _D_PRIME,
)
_OF_TIME = (
    "scan_time_s",
    "overhead_s",
    "repeats",
    "needless_repeats",
    "missed_shots",
    "unjudged_trains",
)
_OF_MOTION = (
    "residual_rms_mm",
    "residual_p95_mm",
    "residual_max_mm",
    "residual_in_plane_mm",
    "residual_through_plane_mm",
    "residual_worst_slice_mm",
    *_TRACKING_ERRORS,
)
_OF_IMAGE = (
    SSIM,
    "image_nrmse",
    *_OF_CONTRASTS,
    "image_edge_strength",
    "image_ghost_level",
    "image_lesion_contrast",
    _D_PRIME,
    "image_csf_signal",
    "image_snr",
)


def document(run: ScanResult) -> Document:
    """The terminal has the metrics that matter most, and the page has the plots and the rest."""
    s, keys = run.summary, run.scenario
    named = ["motion", "registration" if run.record.has_navigators else "tracker"]
    named += ["policy"] if is_tracked(run) else []
    parts = ", ".join(f"{key} {keys[key]['kind']}" for key in named)
    residual, overhead = metric_text(run, RESIDUAL), metric_text(run, OVERHEAD)
    lost = ", tracking lost" if s.get("tracking_lost") else ""
    main = [key for key in _IN_TERMINAL if s.get(key) is not None]
    return Document(
        title=f"{keys['sequence']['kind']}: {parts}",
        subtitle=_subtitle(run),
        label=f"Run of {keys['sequence']['kind']} with {keys['policy']['kind']}: "
        f"{overhead} overhead, {residual} left{lost}",
        verdict=sentences(verdict(run), rescan_text(s)),
        warnings=warnings(run),
        headlines=_headlines(run),
        sections=[*_image_plots(run), *_plots(run), *_head_plots(run), *_small_print(run)],
        brief=[Section(table=Table(_rows(run, *main)))],
        notes=[rests_on(s["assumptions"])],
    )


def _headlines(run: ScanResult) -> list[Headline]:
    """The gain and its cost against the same subject uncorrected; with no tracker, what is left."""
    s, found = run.summary, against_uncorrected(run)
    if s.get("tracking_lost"):
        return [Headline("Tracking lost", "the scan is of no use", BAD)]
    repeats = Headline(metric_text(run, "repeats"), f"repeats, of {count(s['shots'], 'shot')}")
    if found:
        return [*changes.headlines(found, at_resolution(run)), repeats]
    shown = [RESIDUAL, OVERHEAD, *[SSIM] * bool(run.image)]
    names = {key: METRICS[key].name + at_resolution(run) * (key == SSIM) for key in shown}
    return [Headline(metric_text(run, key), name) for key, name in names.items()]


def _subtitle(run: ScanResult) -> str:
    """The description is that of the scenario as written, so it is followed by what was changed."""
    description, changed = run.scenario["description"], run.summary.get("overridden")
    if not (description and changed) or "description" in changed:
        return str(description)
    return f"{description} Changed for this run: {', '.join(changed)}."


def _image_plots(run: ScanResult) -> list[Section]:
    if run.image is None:
        return []
    from twin.report.images import (
        plot_contrasts,
        plot_csf,
        plot_images,
        plot_side_by_side,
        shown_plane,
    )

    reference, planes = run.image.reference_planes, run.image.planes
    name = run.scenario["policy"]["kind"] if is_tracked(run) else "no tracker"
    if run.scenario["image"]["retrospective"]:
        name += ", retrospective"
    voxel = " × ".join(f"{mm:.2g}" for mm in planes["voxel_mm"])
    title = "Corrected" if is_tracked(run) else "Uncorrected"
    panels = {f"{title}, SSIM {metric_text(run, SSIM)}{at_resolution(run)}": planes}
    text = (
        f"One subject in the {shown_plane(reference)} plane, in voxels of {voxel} mm, each image "
        "aligned to the still head's. The yellow box is enlarged below."
    )
    if plain := run.image.uncorrected_planes:
        panels = {
            f"Uncorrected, SSIM {metric_text(run, _UNCORRECTED)}{at_resolution(run)}": plain
        } | panels
        if not plain.keys() >= planes.keys():
            text += " The uncorrected scan is scored as in a study."
    sections = [
        Section("Image", text, Plot("side-by-side", partial(plot_side_by_side, reference, panels))),
        Section(
            "What is left",
            "This scan in three planes, and its difference from the still head.",
            Plot("image", partial(plot_images, reference, {name: planes})),
        ),
    ]
    if "contrasts" in planes:
        text = "The image above is their " + ("uniform image." if "t1" in planes else "RMS.")
        plot = Plot("contrasts", partial(plot_contrasts, reference, {name: planes}))
        sections.append(Section("Each contrast", text, plot))
    if run.image.csf_signal.size:
        text = "At the centre of k-space. A train that is held back finds CSF further recovered."
        if run.slices is not None:
            text = (
                "In each slice's train. CSF that missed its inversion, or had another's, is bright."
            )
        is_flair = run.summary["sequence_values"].get("readout", {}).get("value") == "tse"
        plot = Plot("csf", partial(plot_csf, run.record, run.image.csf_signal, is_flair))
        sections.append(Section("CSF signal by shot", text, plot))
    return sections


def _head_plots(run: ScanResult) -> list[Section]:
    if run.head is None:
        return []
    navigator, navigator_fov_mm = run.scenario["navigator"], None
    if run.record.has_navigators:
        navigator_fov_mm = np.multiply(navigator["matrix"], navigator["voxel_mm"]).tolist()
    plot = Plot(
        "head", partial(plots.plot_head, run.head, navigator_fov_mm, run.summary["fov_xyz_mm"])
    )
    return [Section("The head", "Its tissues, as they were read from the file and placed.", plot)]


def _plots(run: ScanResult) -> list[Section]:
    record = run.record
    assigned = "the reconstruction's pose" if record.corrected_axes else "the field of view"
    sections = [
        Section(
            "One shot",
            "The first shot that keeps data, as it was played.",
            Plot("timing", partial(plots.plot_shot, record, run.summary)),
        ),
        Section(
            "True and estimated motion",
            "Lines are the head's true pose, and dots are what the tracker measured.",
            Plot("motion", partial(plots.plot_motion, record)),
        ),
        Section(
            "Residual over time",
            f"The motion score between {assigned} and the head, in each train.",
            Plot("residual-time", partial(plots.plot_residual, run)),
        ),
        Section(
            "Residual over k-space",
            "The residual of each line that was kept, beside how much that line matters.",
            Plot("residual-k-space", partial(plots.plot_k_space, run)),
        ),
        Section(
            "Error budget",
            "The causes compose to the residual at every echo; their RMS values need not add.",
            Plot(
                "budget",
                partial(plots.plot_budget, budget_by_cause(run), run.summary["residual_rms_mm"]),
            ),
        ),
    ]
    if run.slices is not None:
        sections[0], sections[3:3] = tr_section(run), slice_sections(run)
    sections += navigator_sections(run.summary)
    if snapshot := run.snapshot:
        text = f"The navigator with the most to correct, at {snapshot.time_s:.1f} s."
        plot = Plot("navigator", lambda: plots.plot_snapshot(snapshot, _aligned(snapshot)))
        sections.append(Section("A navigator before and after registration", text, plot))
    return sections


def _aligned(snapshot: Snapshot) -> Image:
    """The snapshot's navigator, moved back by its pose."""
    from scipy.ndimage import affine_transform

    to_moving = np.linalg.inv(snapshot.affine) @ snapshot.pose @ snapshot.affine
    return np.asarray(affine_transform(snapshot.moving, to_moving, order=3, mode="nearest"))


def _small_print(run: ScanResult) -> list[Section]:
    s = run.summary
    tracker = labelled_values(s.get("tracker_values", {}), "Tracker")
    return [
        Section("Metrics", table=_every_metric(run), is_main=True),
        Section(
            "Assumptions", bullets=s["assumptions"], table=labelled_values(s["sequence_values"])
        ),
        *([Section("The tracker", table=tracker)] if tracker.rows else []),
        resolved_scenario(dump_yaml(run.scenario)),
    ]


def _every_metric(run: ScanResult) -> Table:
    rows = _rows(run, RESIDUAL, *_OF_TIME)
    if run.record.has_navigators:
        rows += _rows(run, "late_results", "failed_results")
    elif run.record.has_frames:
        rows += [("Lost frames", value) for _, value in _rows(run, "failed_results")]
    rows += _rows(run, *_OF_MOTION)
    rows += [(f"From {cause}", millimetres(mm)) for cause, mm in budget_by_cause(run).items()]
    return Table(rows + _rows(run, PHASE_ERROR, *_OF_IMAGE))


def _rows(run: ScanResult, *keys: str) -> list[tuple[str, str]]:
    """The name and value of each of these metrics that the scan has, with its yardstick."""
    text, tolerance = partial(metric_text, run), f"{run.scenario['tolerance_mm']:g} mm"
    against = {
        "scan_time_s": f" (nominal {text('nominal_time_s')})",
        "overhead_s": f" ({text(OVERHEAD)})",
        "repeats": f" of {count(run.summary['shots'], 'shot')}",
        "needless_repeats": f" (within {tolerance})",
        "missed_shots": f" (over {tolerance})",
        "late_results": f" ({text('late_percent')})",
        "failed_results": f" ({text('failed_percent')})",
        "image_lesion_contrast": f" (still head {text('image_still_lesion_contrast')})",
        _D_PRIME: f" (still head {text('image_still_lesion_detectability')})",
        "image_csf_signal": f" (still head {text('image_still_csf_signal')})",
    }
    if run.summary.get(_UNCORRECTED) is not None and is_tracked(run):
        against[SSIM] = f" (uncorrected {text(_UNCORRECTED)})"
    against |= {key: at_resolution(run) + against.get(key, "") for key in _OF_IMAGE}
    against["image_edge_strength"] = " of a still head's" + at_resolution(run)
    has = {key for key in keys if key in run.summary}
    if not any(run.summary.get(PHASE_ERROR, ())):  # A spin echo, or a steady field.
        has.discard(PHASE_ERROR)
    if len(run.summary.get(NRMSE_BY_ECHO, ())) == 1:
        has.discard(NRMSE_BY_ECHO)
    return [(METRICS[k].label, text(k) + against.get(k, "")) for k in keys if k in has]
