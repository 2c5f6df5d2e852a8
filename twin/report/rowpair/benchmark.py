"""The document of `twin rowpair benchmark`."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from twin.report.colours import BASELINE, DESIGN, INK, NAVIGATOR, SERIES
from twin.report.document import Document, Headline, Plot, Section, Summary, Table
from twin.report.plots import new_figure
from twin.results import CommandResult

_QUICK = "A quick run trains the thesis's three learners too little to rank them."
_ESTIMATORS = {
    "zero": ("Guessing zero", BASELINE),
    "least-squares": ("Least squares", SERIES[0]),
    "gaussian-process": ("Gaussian process", SERIES[1]),
    "dense": ("Dense network", SERIES[2]),
    "cnn": ("CNN", SERIES[3]),
    "single": ("Single network", DESIGN),
}
_DATASETS = {
    "wide": "Wide range",
    "wide-snr50": "Wide range, SNR 50",
    "narrow": "Narrow range",
    "narrow-snr50": "Narrow range, SNR 50",
    "narrow-shifted": "Narrow, SNR 50, translations",
    "heads": "Procedural heads",
    "colin27": "Colin27",
}
_DRIFTS = {"pair": ("Pairs", SERIES[0]), "window": ("Windows", DESIGN), "zero": ("Zero", BASELINE)}
_MOVEMENTS = {"still": "Still", "slight": "2-5 deg", "turn-and-shift": "10-30 deg"}
_PLACES = {"centre": [64], "edge": [0, 126]}
_NAVIGATOR_MM = 0.1
"""About the median error of the `iterative` registration; see docs/evidence/accuracy.md."""


def _drift_mm(summary: Summary, estimate: str = "window") -> float:
    """The error at the end of a slice of Colin27 that moves slightly."""
    return float(summary["drift"]["colin27"]["slight"][estimate]["score_mm"][-1])


def _verdict(summary: Summary) -> str:
    """Whether rows could replace a navigator."""
    drift_mm = _drift_mm(summary)
    return (
        "This cannot steer a 3D scan: it sees three of the six degrees of freedom. Added up over"
        f" a slice of Colin27 that rotates by 2-5 deg in 128 rows, its error is {drift_mm:.1f} mm,"
        f" where a navigator's is about {_NAVIGATOR_MM} mm and does not add up."
    )


def _error_table(summary: Summary) -> Table:
    """Errors at the centre and the edge, with the thesis's in brackets."""

    def cell(dataset: str, estimator: str) -> str:
        if not (found := summary["errors"][dataset].get(estimator)):
            return ""
        text = f"{found['centre_deg']:.2f} / {found['edge_deg']:.2f}"
        his = summary["thesis_errors_deg"].get(dataset, {}).get(estimator, {})
        ranges = ["-".join(f"{end:g}" for end in sorted(set(ends))) for ends in his.values()]
        return f"{text} ({' / '.join(ranges)})" if his else text

    rows = [
        [title, *(cell(name, each) for each in _ESTIMATORS)] for name, title in _DATASETS.items()
    ]
    return Table(rows, ["Data", *(title for title, _ in _ESTIMATORS.values())])


def document(result: CommandResult[Any]) -> Document:
    """The errors of every estimator, beside those of the thesis."""
    summary = result.summary
    plan, known, times = summary["plan"], summary["least_squares"], summary["pair_ms"]
    narrow = summary["errors"]["narrow-snr50"]["single"]
    sections = [
        Section(
            "Error against row",
            "The mean absolute error of the rotation between two rows, which is within ±5 deg."
            " Crosses are the thesis's values; his heads were other heads. The Gaussian process,"
            " the dense network and the CNN have a model for each marked row, which learned from"
            f" {plan['training_pairs']:,} pairs (the Gaussian process from 3,000 at most). Least"
            " squares is told the rectangle.",
            Plot("errors", lambda: _plot_errors(summary)),
        ),
        Section(
            "Centre / edge",
            "In degrees, with the thesis's values in brackets.",
            table=_error_table(summary),
        ),
        Section(
            "The single network's translations and uncertainty",
            "Translations are within ±0.5 pixels a row. If its own uncertainty is right, 95% of its"
            " rotations are within three expected errors of the truth.",
            table=_translation_table(summary),
        ),
        Section(
            "Least squares on a known rectangle",
            "Its largest error on a noiseless, smooth rotation is"
            f" {known['smooth_largest_error_deg']:.1g} deg. At 2 deg a row and SNR 50 it has lost"
            f" {known['fast_lost_at_edge']} of these {len(known['fast_errors_deg'])} rectangles by"
            " the edge.",
            Plot("least-squares", lambda: _plot_least_squares(known["fast_errors_deg"])),
        ),
        Section(
            "Error added up along a scan",
            "The median motion score between the true pose and the sum of the single network's"
            " steps, on heads that it never saw, at SNR 50 with pixels of 2 mm. Zero is the error"
            " of no correction.",
            Plot("drift", lambda: _plot_drift(summary["drift"]["colin27"])),
            table=_drift_table(summary["drift"]),
        ),
        Section("Time for a pair", "Process time on one thread.", table=_time_table(times)),
    ]
    return Document(
        title="Motion from pairs of k-space rows",
        verdict=_verdict(summary),
        sections=sections,
        warnings=[_QUICK] if summary["quick"] else [],
        headlines=[
            Headline(
                f"{_drift_mm(summary):.1f} mm",
                f"of error after 128 rows, against {_drift_mm(summary, 'zero'):.1f} mm uncorrected",
            ),
            Headline(
                f"{narrow['centre_deg']:.2f} / {narrow['edge_deg']:.2f} deg",
                "for one pair at the centre / edge, in the narrow range at SNR 50",
            ),
            Headline(f"{times['single']:.2f} ms", "for one pair"),
        ],
        brief=[
            Section("Error in degrees, centre / edge (the thesis's)", table=_error_table(summary))
        ],
    )


def _translation_table(summary: Summary) -> Table:
    """The single network's translations and uncertainty."""
    rows = []
    for name in ("narrow-shifted", "heads", "colin27"):
        single, zero = (summary["errors"][name][each] for each in ("single", "zero"))
        errors = ["{:.2f} / {:.2f}".format(*each["shift_error_px"]) for each in (single, zero)]
        rows.append([_DATASETS[name], *errors, f"{single['within_three_errors']:.0%}"])
    header = ["Data", "Error in x / y, pixels", "Guessing zero", "Within three errors"]
    return Table(rows, header)


def _drift_table(drift: Summary) -> Table:
    def cell(found: Summary) -> str:
        return f"{found['step_error_deg']:.2f} deg, {found['score_mm'][-1]:.1f} mm"

    rows = [
        [
            _DATASETS[name],
            title,
            *(cell(drift[name][movement][estimate]) for estimate in _DRIFTS),
        ]
        for name in drift
        for movement, title in _MOVEMENTS.items()
    ]
    titles = [f"{title}: a step, 127 steps" for title, _ in _DRIFTS.values()]
    return Table(rows, ["Data", "Motion", *titles])


def _time_table(times: dict[str, float]) -> Table:
    titles = {name: title for name, (title, _) in _ESTIMATORS.items()}
    titles |= {"single-whole-scan": "Single network, 127 at once", "thesis": "The thesis's CNN"}
    return Table([(titles[name], f"{ms:.2f} ms") for name, ms in times.items()])


def _plot_errors(summary: Summary) -> Figure:
    figure = new_figure(9)
    *panels, key = figure.subplots(4, 2).flat
    for axes, (name, title) in zip(panels, _DATASETS.items(), strict=True):
        for estimator, found in summary["errors"][name].items():
            label, colour = _ESTIMATORS[estimator]
            style = "o:" if len(found["rows"]) < 10 else "-"
            axes.plot(found["rows"], found["error_deg"], style, color=colour, label=label, ms=4)
        for estimator, places in summary["thesis_errors_deg"].get(name, {}).items():
            for place, ends in places.items():
                rows, errors = np.meshgrid(_PLACES[place], ends)
                axes.plot(rows.ravel(), errors.ravel(), "x", color=_ESTIMATORS[estimator][1], ms=8)
        axes.set(title=title, xlabel="First row of the pair", ylabel="Error, deg", ylim=(0, 3.6))
    panels[0].plot([], [], "x", color=INK, label="The thesis, in the estimator's colour")
    key.legend(*panels[0].get_legend_handles_labels(), loc="center")
    key.set_axis_off()
    return figure


def _plot_least_squares(errors_deg: list[list[float]]) -> Figure:
    figure = new_figure(2.8)
    axes = figure.subplots()
    axes.semilogy(
        np.maximum(errors_deg, 0.01).T,
        color=_ESTIMATORS["least-squares"][1],
        alpha=0.6,
        linewidth=1,
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Row", ylabel="Error of the angle, deg")
    return figure


def _plot_drift(drift: Summary) -> Figure:
    figure = new_figure(2.8)
    for axes, (movement, title) in zip(figure.subplots(1, 3), _MOVEMENTS.items(), strict=True):
        for estimate, (label, colour) in _DRIFTS.items():
            axes.plot(drift[movement][estimate]["score_mm"], color=colour, label=label)
        axes.axhline(_NAVIGATOR_MM, color=NAVIGATOR, linestyle="--", label="A navigator")
        axes.set(title=f"Colin27: {title.lower()}", xlabel="Row", ylabel="Error, mm")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
