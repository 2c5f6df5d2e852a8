"""The document of `twin fit`: the measured motion beside the population's."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from motion_models.recording import CAMERA_INTERVAL_S
from motion_models.synthetic.population import Population
from twin.metrics.table import METRICS, RESIDUAL, millimetres, number
from twin.report.colours import BASELINE, DESIGN
from twin.report.document import Document, Headline, Plot, Section, Summary, Table
from twin.report.plots import logarithmic, new_figure
from twin.report.small_print import rests_on
from twin.report.words import count, rounded_percent
from twin.results import CommandResult
from twin.studies.fit.cohort import POPULATION
from twin.studies.fit.movements import JERK_DURATIONS_S

_OF_A_SCAN = ("repeats", RESIDUAL)
_MEASURES = (
    "rms_step_in_1_s_mm",
    "median_step_in_5_s_mm",
    "p95_step_in_5_s_mm",
    "farthest_mm",
    *_OF_A_SCAN,
)
_TRAITS = {
    "unrest_mm": "Size of breathing and wander",
    "jerks_per_min": "Rate of sudden movements",
    "jerk_mm": "Size of a person's median jerk",
    "drift_mm_per_min": "Speed of the steady drift",
}
_FEW_TRACES, _POOR = 15, 0.25
_SCAN = "flair-7t under imoco"
_USUAL = Population()


def document(fit: CommandResult[Any]) -> Document:
    """The means of both, their distributions, and the population's traits."""
    s = fit.summary
    means, assumptions = _table_of_means(s), _assumptions(s)
    repeats, residuals = (_means(s, key) for key in _OF_A_SCAN)
    text = (
        "Each curve is the share of people up to a value: among the traces, and among new people "
        "drawn from the population. Where the curves lie together, the fit is good. A step is the "
        f"imoco motion score between two poses. Repeats and residual are those of {_SCAN}. "
        "Every axis in mm is logarithmic."
    )
    return Document(
        title=f"A population fitted to {count(s['traces'], 'trace')}",
        subtitle=s["files"],
        label=f"Fit to {s['motion']['fitted_to']}",
        verdict=_verdict(s),
        warnings=_warnings(s),
        headlines=[
            Headline(
                millimetres(residuals[1]),
                f"mean residual, against {millimetres(residuals[0])} measured{_off(*residuals)}",
            ),
            Headline(
                f"{repeats[1]:.1f}", f"mean repeats, against {repeats[0]:.1f}{_off(*repeats)}"
            ),
            Headline(f"{s['interval_s']:.3g} s", "between the poses of a trace"),
        ],
        sections=[
            Section("Measured and fitted", text, Plot("fit", partial(_plot, fit.people))),
            Section(
                "Means over people",
                "The population is no more certain than the traces, so their standard error is "
                "also about that of the fitted mean.",
                table=means,
                is_main=True,
            ),
            Section(
                "The population",
                "Each trait is log-normal over people. More jerks and larger jerks look much "
                "alike in a trace, so each is less certain than the motion that they give.",
                table=_traits(s),
            ),
            Section("Assumptions", bullets=assumptions),
            Section("Scenario", "The population with every key.", code=str(fit.files[POPULATION])),
        ],
        brief=[Section(table=means)],
        notes=[rests_on(assumptions)],
    )


def _table_of_means(s: Summary) -> Table:
    """Each measure's mean over people, for the traces and for the population."""
    rows = []
    for key in _MEASURES:
        values = (*_means(s, key), s["measured"][key]["standard_error"])
        measured, fitted, error = (f"{v:.1f}" if key == "repeats" else f"{v:.3f}" for v in values)
        rows.append((METRICS[key].title, f"{measured} ± {error}", fitted))
    return Table(rows, ("Mean over people", "Measured ± standard error", "Fitted"))


def _means(s: Summary, key: str) -> tuple[float, float]:
    """The measured mean and the fitted one."""
    return s["measured"][key]["mean"], s["fitted"][key]["mean"]


def _off(measured: float, fitted: float) -> str:
    """By what share the fit is off, in brackets."""
    return f" ({fitted / measured - 1:+z.0%})" if measured > 0 else ""


def _verdict(s: Summary) -> str:
    repeats, residuals = (_means(s, key) for key in _OF_A_SCAN)
    traces = f"The {s['traces']:,} traces"
    if s["traces_scanned"] < s["traces"]:
        traces = f"{s['traces_scanned']} of the {s['traces']:,} traces were scanned, and"
    verdict = (
        f"In {_SCAN}, the population leaves a weighted residual of {millimetres(residuals[1])} "
        f"with {repeats[1]:.1f} repeats, on average. {traces} leave {millimetres(residuals[0])} "
        f"with {repeats[0]:.1f}."
    )
    if residuals[0] > 0:
        off = abs(residuals[1] / residuals[0] - 1)
        verdict += f" The residuals differ by {rounded_percent(off)}."
    if copies := s.get("copies"):
        verdict += f" Files that are copies of another count once: {copies:,} are left out."
    if _outruns_traces(s):
        verdict += " The two need not agree, since the population also has faster motion."
    return verdict


def _outruns_traces(s: Summary) -> bool:
    """In results of format 2, fast motion was added to the population and not to the traces."""
    return s["add_fast_motion"] and s["between_samples"] != "filled" and not _shows_jerks(s)


def _shows_jerks(s: Summary) -> bool:
    return bool(s["interval_range_s"][1] <= 1.01 * CAMERA_INTERVAL_S)


def _is_joined(s: Summary) -> bool:
    """Whether the user asked for slow traces to be joined, and for the population to move alike."""
    return not s["add_fast_motion"] and not _shows_jerks(s)


def _warnings(s: Summary) -> list[str]:
    found = []
    if s["traces"] < _FEW_TRACES:
        found.append(
            f"{s['traces']} people show little of how people differ. The spreads are largely "
            "assumed, and the restless few, who cause most repeats, may be missing."
        )
    if not _outruns_traces(s):
        for key, name, least in zip(_OF_A_SCAN, ("repeats", "residual"), (0.5, 0), strict=True):
            measured, fitted = _means(s, key)
            allowed = max(_POOR * measured, 2 * s["fitted"][key]["standard_error"], least)
            if abs(fitted - measured) > allowed:
                found.append(
                    f"Population and traces differ by more than {_POOR:.0%} in their mean {name}. "
                    "These people do not move as the model does, so prefer the traces themselves "
                    "as `motion`."
                )
    if (jerk_s := s["motion"]["jerk_duration_s"]) >= 2 * _USUAL.jerk_duration_s and _is_joined(s):
        found.append(
            f"Like the traces, the population takes {jerk_s:g} s for a jerk. Real heads move "
            "faster, so its residual within a train, and what a camera gains, are too low. "
            "Leave --between-samples out to keep fast motion."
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


def _assumptions(s: Summary) -> list[str]:
    motion, interval_s = s["motion"], s["interval_s"]
    jerks = f"jerks take {motion['jerk_duration_s']:g} s"
    durations_s = sorted((_USUAL.jerk_duration_s, *JERK_DURATIONS_S))
    tried = f"Of the durations {', '.join(map(str, durations_s))} s"
    if "jerk_duration_s" in s["fitted_keys"]:
        timing = f"{tried}, the traces fit best if {jerks}."
    elif _shows_jerks(s):
        timing = f"{tried}, none fits clearly better than the presets' assumption that {jerks}."
    elif s["add_fast_motion"]:
        timing = f"Such motion is filled in, which is assumed: in the population, {jerks}."
    elif s["between_samples"] == "jerk":
        timing = f"The traces were played with each step made at once, and so {jerks}."
    else:
        timing = f"The population moves as smoothly as the traces are played: {jerks}."
    at_usual = Population.model_validate(motion).assumed_keys()
    assumed = ", ".join(key for key in at_usual if key not in s["fitted_keys"])
    return [
        f"With a pose every {interval_s:.3g} s, the traces cannot show motion faster than "
        f"{1 / (2 * interval_s):.3g} Hz, nor a movement that is undone between two poses. {timing}",
        f"These keys are assumed and not fitted: {assumed}. `twin sensitivity` varies them.",
        "The drift has the presets' direction, which is mostly out of the bore.",
        *s["assumptions"],
    ]


def _traits(s: Summary) -> Table:
    traits = Population.model_validate(s["motion"]).traits()
    rows = [
        (name, _TRAITS[name], *(number(trait.at(z)) for z in (-1.2816, 0, 1.2816)))
        for name, trait in traits._asdict().items()
    ]
    return Table(rows, ("Trait", "Meaning", "10th percentile", "Median", "90th percentile"))


def _plot(people: pd.DataFrame) -> Figure:
    figure = new_figure(5.4)
    panels = figure.subplots(2, 3, sharey=True)
    for panel, key in zip(panels.flat, _MEASURES, strict=True):
        for source, colour in (("measured", BASELINE), ("fitted", DESIGN)):
            values = people.loc[people["source"] == source, key].to_numpy(float)
            shown = values if key == "repeats" else np.maximum(values, 1e-3)
            panel.ecdf(shown, color=colour, label=source)
        if key != "repeats":
            panel.set_xscale("log")
            decades = np.ptp(np.log10(panel.get_xlim()))
            logarithmic(panel, "x", (1, 2, 5) if decades < 1.5 else (1, 3) if decades < 3 else (1,))
        panel.set(xlabel=METRICS[key].title, ylim=(0, 1.02))
    for panel in panels[:, 0]:
        panel.set_ylabel("Share of people")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
