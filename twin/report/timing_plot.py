"""The timing diagram of one shot."""

import numpy as np
from matplotlib.figure import Figure

from twin.report.plots import BLUE, GREEN, GREY, INK, ORANGE, RED, new_figure
from twin.scanner.record import DUMMY, NEVER, Role, ScanRecord


def plot_shot(record: ScanRecord) -> Figure:
    """The first shot that keeps data: the sequence above, and the registration below it."""
    trains, navigators = record.trains, record.navigators
    index = int(np.argmax(trains.shot != DUMMY))
    zero_us = trains.shot_start_us[index]
    tr_ms = (np.append(trains.shot_start_us, record.end_us)[index + 1] - zero_us) / 1000
    figure = new_figure(2.3)
    axes = figure.subplots()

    def bar(row: int, start_us: int, end_us: int, name: str, colour: str) -> None:
        start_ms, length_ms = (start_us - zero_us) / 1000, (end_us - start_us) / 1000
        label = f"{name} {length_ms:.0f} ms"
        shown = label in axes.get_legend_handles_labels()[1]
        axes.barh(row, length_ms, 0.6, start_ms, color=colour, label=None if shown else label)

    train_us = trains.start_us[index]
    in_shot = (navigators.start_us >= zero_us) & (navigators.start_us < zero_us + 1000 * tr_ms)
    for n in np.flatnonzero(in_shot):
        bar(1, navigators.start_us[n], navigators.end_us[n], "navigator", ORANGE)
        if navigators.role[n] == Role.BEFORE:
            bar(1, navigators.end_us[n], train_us, "lead time", "#d9dde2")
        if navigators.result_us[n] != NEVER:
            name, colour = ("late result", RED) if navigators.late[n] else ("registration", GREEN)
            bar(0, navigators.registration_start_us[n], navigators.result_us[n], name, colour)
    bar(1, train_us, train_us + record.train_us, "readout train", BLUE)

    train_ms = (train_us - zero_us) / 1000
    axes.hlines([0, 1], 0, tr_ms, color=GREY, linewidth=0.6, zorder=0)
    axes.axvline(train_ms, color=INK, linewidth=0.8, linestyle=":")
    axes.annotate(f" train due at {train_ms:.0f} ms", (train_ms, 1.42), va="center", fontsize=9)
    axes.set(xlim=(0, tr_ms), ylim=(-0.5, 1.6), xlabel="Time from the start of the shot (ms)")
    axes.set_yticks([1, 0], ["Sequence", "Computer"])
    figure.legend(loc="outside upper center", ncols=5)
    return figure
