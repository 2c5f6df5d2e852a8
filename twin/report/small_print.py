"""What a result rests on: labelled values, assumptions and the scenario."""

from collections.abc import Sized
from typing import Any

from twin.report.document import Section, Summary, Table
from twin.report.words import count, value_text


def labelled_values(values: Summary, owner: str = "Sequence") -> Table:
    """The values of a sequence or a tracker, each with its label and its source."""
    rows = [(key, _text(v["value"]), v["label"], v["source"]) for key, v in values.items()]
    return Table(rows, (f"{owner} key", "Value", "Label", "Source"))


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        return "; ".join(f"{key} {_text(entry)}" for key, entry in value.items())
    return value_text(value)


def rests_on(assumptions: Sized) -> str:
    """The terminal's one line in place of the assumptions."""
    return f"This rests on {count(len(assumptions), 'assumption')}; the report lists them."


def resolved_scenario(text: str) -> Section:
    """The last section of a single scan's page, an exam's or a replay's."""
    return Section("Scenario", "Every key, as it was resolved.", code=text)


def assumptions_and_scenario(s: Summary) -> list[Section]:
    """The last sections of a study's page."""
    return [
        Section("Assumptions", bullets=s["assumptions"]),
        Section("Scenario", "As it was written and overridden.", code=s["scenario_text"]),
    ]
