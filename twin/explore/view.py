"""The page as HTML. The templates escape every text, since any of it may come from a file."""

from pathlib import Path
from typing import Any

import jinja2

from twin.explore import drawings
from twin.explore.answers import Answers
from twin.explore.drops import MOST_FILES, MOST_MB
from twin.explore.outcomes import outcomes_of
from twin.explore.panel import ControlPanel
from twin.explore.shot import LEAD, problem_of
from twin.metrics.table import RESIDUAL, metric_in
from twin.report import colours
from twin.report.words import clock, count
from twin.scan.build import build
from twin.scenario.model import scans_of
from twin.scenario.overrides import value_at
from twin.scenario.source import shipped_groups, shipped_scenarios

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"drawings": drawings, "clock": clock, "count": count, "LEAD": LEAD}
_TEMPLATES.globals |= {"MOST_MB": MOST_MB, "MOST_FILES": MOST_FILES}
_TEMPLATES.filters["g"] = "{:.6g}".format
_PRESETS = {label: list(group) for label, group in shipped_groups().items()}


class PageView:
    """Draws the whiteboard and its answers."""

    def __init__(self, answers: Answers) -> None:
        self._answers, self._whiteboard = answers, answers.whiteboard
        self._panel = ControlPanel(answers.whiteboard)

    def html(self, done: object) -> str:
        """`done` is the number of the tab's last action, which it waits for."""
        answers, whiteboard = self._answers, self._whiteboard
        own = [name for name in whiteboard.starts if name not in shipped_scenarios()]
        outcomes = None
        if answers.compared and answers.compared_board:
            outcomes = outcomes_of(answers.compared, answers.compared_board, whiteboard.board.scan)
        return _TEMPLATES.get_template("page.html").render(
            done=done,
            answers=answers,
            whiteboard=whiteboard,
            board=whiteboard.board,
            panel=self._panel,
            starts={"Yours": own, **_PRESETS},
            outcomes=outcomes,
            warnings=self._warnings(),
            **self._shot(),
            **self._curve(),
        )

    def _shot(self) -> dict[str, Any]:
        if not (checked := self._whiteboard.shot):
            return {"checked": None}
        board = self._whiteboard.board
        pinned = scans_of(board.today.resolve()).get(board.scan)
        today = build(pinned).timing if pinned and not problem_of(board.today) else checked.shot
        lanes = drawings.whole_shots(checked.shot, today)
        return {"checked": checked, "lanes": lanes, "close_up": drawings.close_up(checked)}

    def _curve(self) -> dict[str, Any]:
        """The curve. While it is current, each design of its sequence has its mean marked on it."""
        answers, board = self._answers, self._whiteboard.board
        if not (curve := answers.drawn_curve) or not answers.curve:
            return {"curve": None}
        is_current = curve is answers.curve and not (self._whiteboard.problem or answers.failure)
        arms = answers.compared.summary["arms"] if answers.compared and is_current else []
        metric = metric_in(board.scan, RESIDUAL)
        means_mm = {
            "proposal" if arm is arms[-1] else "today": arm["figures"][metric]["mean"]
            for arm in arms
            if metric in arm["figures"] and arm["sequence"] == arms[-1]["sequence"]
        }
        return {
            "curve": curve,
            "curve_is_current": is_current,
            "drawing": drawings.curve_drawing(curve, [*means_mm.values()]),
            "at_ms": value_at(board.scans[board.scan].resolved(), curve.key),
            "means_mm": means_mm if answers.is_current else {},
        }

    def _warnings(self) -> list[str]:
        """The study's warnings that the shot does not already give."""
        compared, checked = self._answers.compared, self._whiteboard.shot
        shown = tuple(checked.found["warnings"]) if checked else ()
        notes = compared.summary["warnings"] if compared else ()
        return [note for note in notes if not note.endswith(shown)]


def colour_variables() -> str:
    """The reports' colours, for the style sheet."""
    named = {name: value for name, value in vars(colours).items() if name.isupper()}
    lines = (f"--{name.lower()}: {v};" for name, v in named.items() if isinstance(v, str))
    return f":root {{ {' '.join(lines)} }}"
