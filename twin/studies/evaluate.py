"""`twin.evaluate`: any points on any subjects, on workers that last between calls."""

import atexit
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from twin.errors import InputError
from twin.scenario.model import MAX_SUBJECTS
from twin.scenario.source import Source
from twin.studies.cells import Cell, arms_of, cell_of, refuse_too_many, subjects_of
from twin.studies.pipeline import Options, Study
from twin.studies.varied_keys import plain


class LastingStudy(Study):
    """A study that is asked one question after another, and keeps its workers and its scans."""

    has_begun = False

    def begin(self, cells: Sequence[Cell], subjects: Sequence[int], *question: object) -> None:
        if self.has_begun:
            self.begin_again(self.options, cells, subjects)
        else:
            super().begin(cells, subjects, *question)
            self.has_begun = True


_LASTING: dict[tuple[int | None, str | None], LastingStudy] = {}
"""The study of the last call, by where it ran."""


def evaluate(
    source: Source,
    points: Iterable[Mapping[str, Any]],
    subjects: int | Iterable[int] | None,
    options: Options,
) -> pd.DataFrame:
    """One row for each arm, point and subject."""
    if isinstance(points, Mapping) or not (points := [plain(dict(point)) for point in points]):
        raise InputError("points: give a list of mappings, such as [{'lead_time_ms': 100}]")
    arms = arms_of(source)
    cells = [cell_of(name, arm, point) for name, arm in arms.items() for point in points]
    numbers = subjects_of(cells) if subjects is None else _subject_numbers(subjects)
    refuse_too_many(len(numbers), len(cells))
    if (where := (options.jobs, options.scheduler)) not in _LASTING:
        shutdown()
        _LASTING[where] = LastingStudy(options)
    study = _LASTING[where]
    study.options = options
    study.begin(cells, numbers)  # Bad input does not cost the workers and the scans.
    try:
        metrics = study.scan(cells, numbers)
    except BaseException as error:  # The workers may be in the middle of anything.
        _LASTING.pop(where).__exit__(type(error), error, error.__traceback__)
        raise
    for task, errors in zip(metrics.tasks, metrics.errors, strict=True):
        if task.is_timed or errors:
            study.journal.forget(task)
    table = pd.concat(metrics.tables(), ignore_index=True)
    table.insert(1, "point", table.index // len(numbers) % len(points))
    return table


@atexit.register
def shutdown() -> None:
    """End the workers of `evaluate`, and forget its scans."""
    while _LASTING:
        _LASTING.popitem()[1].close()


def _subject_numbers(subjects: int | Iterable[int]) -> list[int]:
    numbers = plain(list(subjects if isinstance(subjects, Iterable) else range(subjects)))
    are_valid = all(isinstance(n, int) and 0 <= n < MAX_SUBJECTS for n in numbers)
    if not numbers or not are_valid or len(set(numbers)) < len(numbers):
        raise InputError(f"subjects: give a count, or different numbers under {MAX_SUBJECTS:,}")
    return numbers  # type: ignore[no-any-return]
