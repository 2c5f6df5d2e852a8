"""The document of `twin train`: its curves, and the network's errors on test data."""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from twin.metrics.table import millimetres
from twin.report.colours import BASELINE, DESIGN, INK, SERIES
from twin.report.document import Document, Headline, Plot, Section, Summary, Table
from twin.report.plots import logarithmic, new_figure
from twin.results import CommandResult

_LOSSES = {"features": "log of squared error in mm", "unsupervised": "√(1 − NCC)"}


def document(result: CommandResult[Any]) -> Document:
    """The network, and its metrics on test data that neither training nor a search has seen."""
    s = result.summary
    model, table = s["card"]["recipe"]["model"], _table(s)
    trials = result.trials if "trials" in result.tables else None
    return Document(
        title=f"twin train: {model}",
        verdict=f"Trained the model {model}. {_on_test_data(s)}",
        headlines=_headlines(s),
        brief=[Section(table=table)],
        sections=[
            Section("Training", plot=Plot("loss", partial(_plot, model, result.history, trials))),
            Section("The network", table=table, is_main=True),
        ],
    )


def _on_test_data(s: Summary) -> str:
    test = s["card"]["test"]
    if (error_mm := test.get("small_median_mm")) is not None:
        return f"On test data, its median error under small motion is {millimetres(error_mm)}."
    return (
        f"On test data, it takes the NCC from {test['ncc_before']:.3f} to {test['ncc_after']:.3f}."
    )


def _headlines(s: Summary) -> list[Headline]:
    test = s["card"]["test"]
    errors_mm = {size: test.get(f"{size}_median_mm") for size in ("small", "large")}
    return [
        *(
            Headline(millimetres(error_mm), f"median test error, under {size} motion")
            for size, error_mm in errors_mm.items()
            if error_mm is not None
        ),
        Headline(f"{test['ncc_after']:.3f}", f"test NCC, against {test['ncc_before']:.3f} before"),
    ]


def _table(s: Summary) -> Table:
    card = s["card"]
    recipe, test = card["recipe"], card["test"]
    sizes = " × ".join(f"{size:.3g}" for size in card["voxel_mm"])
    rows = [
        ("Navigator", f"{card['contrast']}, {' × '.join(map(str, card['matrix']))}, {sizes} mm"),
        ("Network", f"{s['weights']:,} weights, {recipe['depth']} convolutions"),
        ("Training", f"{recipe['steps']:,} steps at a rate of {recipe['learning_rate']:.2g}"),
        ("Test NCC", f"{test['ncc_before']:.3f} before, {test['ncc_after']:.3f} after"),
    ]
    for prefix, pairs in ("", ""), ("resampled_", ", resampled pairs"):
        for size in "small", "large":
            if (median := test.get(f"{prefix}{size}_median_mm")) is not None:
                error = f"{median:.3f} mm median, {test[f'{prefix}{size}_p95_mm']:.3f} mm at 95%"
                rows.append((f"Test error, {size} motion{pairs}", error))
    return Table(rows)


def _plot(model: str, history: pd.DataFrame, trials: pd.DataFrame | None) -> Figure:
    """The training loss, the metrics on held-out data and, after a search, its trials."""

    def draw(panel: Axes, key: str, colour: str, style: str, label: str = "") -> None:
        rows = history.dropna(subset=key)
        panel.plot(rows["step"], rows[key], style, color=colour, label=label, markersize=3)

    figure = new_figure(3.6)
    loss, held_out, *search = figure.subplots(1, 2 if trials is None else 3)
    draw(loss, "loss", INK, ".-")
    loss.set(title=f"Training {model}", ylabel=_LOSSES.get(model, "Mean squared error, mm²"))
    if "small_median_mm" in history:
        for size, colour in ("small", SERIES[0]), ("large", SERIES[1]):
            draw(held_out, f"{size}_median_mm", colour, "o-", f"{size} motion, median")
            draw(held_out, f"{size}_p95_mm", colour, ":", f"{size} motion, 95%")
        held_out.set(title="Validation heads", ylabel="Error, mm")
        logarithmic(held_out, "y")
    else:
        draw(held_out, "ncc_before", BASELINE, "-", "before registration")
        draw(held_out, "ncc_after", DESIGN, "o-", "after")
        held_out.set(title="Held-out volumes", ylabel="NCC")
    figure.legend(loc="outside lower center", ncols=4)
    for panel in loss, held_out:
        panel.set(xlabel="Step", xlim=(0, 1.02 * history["step"].max()))
    if trials is not None:
        search[0].plot(trials.index + 1, trials["objective"], "o", c=INK)
        search[0].set(title="Search", xlabel="Trial", ylabel="Validation objective")
        search[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
