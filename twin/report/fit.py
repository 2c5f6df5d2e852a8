"""A fit in words and on a page: the measured motion beside the population's."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from motion_models.synthetic.population import Population, Traits
from twin.fitting.cohort import SCAN_METRICS, FitResult
from twin.report.console import count, millimetres, number, print_table, say, warn
from twin.report.page import Page, Plot, Section, TextTable
from twin.report.plots import BLUE, INK, new_figure

_MEASURES = {
    "rms_step_in_1_s_mm": "RMS step in 1 s, mm",
    "median_step_in_5_s_mm": "Median step in 5 s, mm",
    "p95_step_in_5_s_mm": "95th-percentile step in 5 s, mm",
    "farthest_mm": "Farthest from the start, mm",
    "repeats": "Repeats",
    "residual_weighted_mm": "Weighted residual, mm",
}
_FEW_TRACES, _POOR = 15, 0.25
_SCAN = "flair-7t under imoco"

Summary = dict[str, Any]


def fit_page(fit: FitResult) -> Page:
    """Its report."""
    s = fit.summary
    repeats, residuals = (_means(s, key) for key in SCAN_METRICS)
    text = (
        "The share of people up to each value: the traces, and new people drawn from the "
        f"population. Repeats and residual are those of {_SCAN}."
    )
    return Page(
        title=f"A population fitted to {count(s['traces'], 'trace')}",
        subtitle=s["files"],
        verdict=_verdict(s),
        warnings=_warnings(s),
        headlines=[
            (f"{s['interval_s']:.3g} s", "between poses"),
            (" and ".join(map(number, repeats)), "mean repeats, measured and fitted"),
            (" and ".join(map(number, residuals)), "mean residual in mm, likewise"),
        ],
        sections=[
            Section("Measured and fitted", text, Plot("fit", partial(_plot, fit.people))),
            Section(
                "Over people",
                "The 10th, 50th and 90th percentile, and the mean with its standard error.",
                table=fit_table(s),
            ),
            Section("What the traces cannot show", bullets=[*_unseen(s), *s["assumptions"]]),
            Section(
                "The population",
                "Each trait is log-normal over people. Rate and size of jerks can stand in for "
                "each other, so each alone is less certain than the motion that they give.",
                table=_traits(s),
                code=fit.scenario_text(),
            ),
        ],
    )


def print_fit(s: Summary) -> None:
    """Print the verdict and the comparison."""
    say(_verdict(s), "bold")
    table = fit_table(s)
    print_table(table.rows, table.header)
    warn(_warnings(s))
    for sentence in _unseen(s):
        say(sentence, "dim")


def fit_table(s: Summary) -> TextTable:
    """Each measure over people, for the traces and for the population."""
    rows = []
    for key, label in _MEASURES.items():
        both = s["measured"][key], s["fitted"][key]
        spreads = (" / ".join(number(f[p]) for p in ("p10", "median", "p90")) for f in both)
        means = (f"{number(f['mean'])} ± {f['standard_error']:.2g}" for f in both)
        rows.append((label, *spreads, *means))
    return TextTable(rows, ("", "Measured", "Fitted", "Measured mean", "Fitted mean"))


def _means(s: Summary, key: str) -> tuple[float, float]:
    return s["measured"][key]["mean"], s["fitted"][key]["mean"]


def _verdict(s: Summary) -> str:
    repeats, residuals = (_means(s, key) for key in SCAN_METRICS)
    return (
        f"In {_SCAN}, the population has {number(repeats[1])} repeats and a weighted residual of "
        f"{millimetres(residuals[1])} on average. The {s['traces']} traces have "
        f"{number(repeats[0])} and {millimetres(residuals[0])}."
    )


def _warnings(s: Summary) -> list[str]:
    found = []
    if s["traces"] < _FEW_TRACES:
        found.append(
            f"{s['traces']} people show little of how people differ. The spreads are largely "
            "assumed, and the restless few, who cause most repeats, may be missing."
        )
    for key in () if s["add_fast_motion"] else SCAN_METRICS:
        measured, fitted = _means(s, key)
        least = 0.5 if key == "repeats" else 0
        if abs(fitted - measured) > max(
            _POOR * measured, 2 * s["fitted"][key]["standard_error"], least
        ):
            found.append(
                f"The population's mean {key} is more than {_POOR:.0%} from the traces'. These "
                "people do not move as the model does, so prefer the traces themselves as `motion`."
            )
    if noisy := s["noisy_traces"]:
        found.append(
            f"In {count(noisy, 'trace')} the fast motion looks like tracker noise, and was fitted "
            "as if the head made it; --smoothing-s averages it out."
        )
    shortest_s, longest_s = s["interval_range_s"]
    if longest_s > 1.5 * shortest_s:
        found.append(
            f"The traces have a pose every {shortest_s:.3g} to {longest_s:.3g} s, and the fit "
            "takes their median."
        )
    return found


def _unseen(s: Summary) -> list[str]:
    motion, interval_s = s["motion"], s["interval_s"]
    found = [
        f"With a pose every {interval_s:.3g} s, the traces cannot show motion faster than "
        f"{1 / (2 * interval_s):.3g} Hz, nor a movement that is undone between two poses."
    ]
    jerks = f"jerks take {motion['jerk_duration_s']:g} s"
    if "jerk_duration_s" in s["fitted_keys"]:
        found.append(f"That is fast enough to show that {jerks}, to within a factor of two.")
    elif s["add_fast_motion"]:
        found.append(
            f"The population has such motion too, with the presets' assumed timing: {jerks}. So "
            "it leaves more residual than the traces do."
        )
    elif s["between_samples"] == "jerk":
        found.append(f"The traces were played with each step made at once, and so {jerks}.")
    else:
        found.append(
            f"The population moves as smoothly as the traces are played: {jerks}. Real heads move "
            "faster, so its residual within a train, and what a camera gains, are too low. "
            "--add-fast-motion restores that motion with the presets' assumed timing."
        )
    fixed = {"kind", "fitted_to", "scale", "wander_share", *s["fitted_keys"]}
    assumed = ", ".join(key for key in motion if key not in fixed)
    return [*found, f"These keys are assumed and not fitted: {assumed}."]


def _traits(s: Summary) -> TextTable:
    traits = Population.model_validate(s["motion"]).traits()
    rows = [
        (name, *(number(trait.at(z)) for z in (-1.2816, 0, 1.2816)))
        for name, trait in zip(Traits._fields, traits, strict=True)
    ]
    return TextTable(rows, ("Trait", "10th percentile", "Median", "90th percentile"))


def _plot(people: pd.DataFrame) -> Figure:
    figure = new_figure(5.4)
    panels = figure.subplots(2, 3, sharey=True)
    for panel, (key, label) in zip(panels.flat, _MEASURES.items(), strict=True):
        for source, colour in (("measured", INK), ("fitted", BLUE)):
            values = people.loc[people["source"] == source, key].to_numpy(float)
            shown = values if key == "repeats" else np.maximum(values, 1e-3)
            panel.ecdf(shown, color=colour, label=source * (panel is panels[0, 0]))
        if key != "repeats":
            panel.set_xscale("log")
            is_wide = np.ptp(np.log10(panel.get_xlim())) > 1.5
            panel.xaxis.set_major_locator(LogLocator(subs=(1,) if is_wide else (1, 2, 5)))
            panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            panel.xaxis.set_minor_formatter(NullFormatter())
        panel.set(xlabel=label, ylim=(0, 1.02))
    for panel in panels[:, 0]:
        panel.set_ylabel("Share of people")
    figure.legend(loc="outside upper center", ncols=2)
    return figure
