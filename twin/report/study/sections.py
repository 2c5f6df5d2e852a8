"""The parts that the documents of all studies over subjects share."""

from collections.abc import Sequence
from pathlib import Path

from twin.report.document import Document, Headline, Section, Sheet, Summary, Table
from twin.report.small_print import assumptions_and_scenario, rests_on
from twin.report.study import plots, tables
from twin.report.study.cells import name_of, population
from twin.report.words import count
from twin.studies.statistics import MIN_SUBJECTS
from twin.studies.study import cells_of

_STAR = f"A star marks an interval that excludes zero, if {MIN_SUBJECTS} or more subjects differ."


def study_document(
    s: Summary,
    headlines: Sequence[Headline],
    sections: Sequence[Section],
    brief: Sequence[Section],
    answer: str = "",
    sheet: Sheet | None = None,
) -> Document:
    """A study's document, with the verdict and the warnings that its summary holds."""
    return Document(
        title=f"twin {s['command']}: {Path(s['name']).name}",
        subtitle=s["description"],
        label=f"Study: {s['command']}, {count(s['scans'], 'scan')} over {population(s)}",
        answer=answer,
        verdict=s["verdict"],
        warnings=s["warnings"],
        headlines=headlines,
        sections=sections,
        brief=brief,
        notes=[rests_on(s["assumptions"])],
        sheet=sheet,
    )


def means_text(s: Summary) -> str:
    """What a plot or a table of means shows."""
    if s["subjects"] < MIN_SUBJECTS:
        return f"Means over {population(s)}, which is too few for intervals."
    return f"Means over {population(s)}, with their 95% intervals."


def curves_text(s: Summary) -> str:
    """What a plot of curves over one key shows."""
    if len(plots.slices(s, 1)) > plots.MOST_BANDS:
        return f"Means over {population(s)}; statistics.csv has their intervals."
    return means_text(s)


def metric_sections(s: Summary, is_main: bool = False) -> list[Section]:
    """The main metrics, and the rescans if the scenario has a limit for them."""
    text = f"Means over {population(s)}."
    if len(cells_of(s)) > 1:
        text = f"Means over {population(s)}, and changes paired by subject. {_STAR}"
    if sum(cell["is_baseline"] for cell in cells_of(s)) > 1:
        text += " Each is paired with the baseline of its own sequence and point."
    sections = [Section("Main metrics", text, table=tables.overview(s), is_main=is_main)]
    if (rescans := tables.rescans(s)).rows:
        text = (
            "A scan whose weighted residual passes the limit is done once more. The expected time "
            f"includes that, and the saving is against the baseline. {means_text(s)}"
        )
        sections.append(Section("Rescans", text, table=rescans))
    return sections


def brief_metrics(s: Summary) -> list[Section]:
    """The tables of `metric_sections`, for the terminal."""
    overview, rescans = tables.overview(s), tables.rescans(s)
    star = "A star marks a significant change from the baseline." if overview.has_stars else ""
    return [Section(text=star, table=overview), *[Section(table=rescans)] * bool(rescans.rows)]


def small_print(s: Summary, details: Sequence[Section] = ()) -> list[Section]:
    """Failed scans, any details, the assumptions and the scenario."""
    rows = [(name_of(c, s), n, cause) for c in cells_of(s) for cause, n in c["failures"].items()]
    failed = [Section("Failed scans", table=Table(rows, ["", "Scans", "Cause"]))] if rows else []
    return [*failed, *details, *assumptions_and_scenario(s)]
