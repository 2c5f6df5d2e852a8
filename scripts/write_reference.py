"""Prints docs/reference.md from the settings and the typed summaries: `make reference`."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from typing import Any, get_args, is_typeddict

from pydantic import BaseModel

from twin.api.traces import CohortSummary, TraceSummary
from twin.api.training import TrainSummary
from twin.cnn.recipe import Recipe
from twin.metrics.table import METRICS
from twin.rowpair.benchmark import BenchmarkSummary
from twin.rowpair.correction import CorrectionSummary
from twin.scan.check import ExamCheckSummary
from twin.scan.design import ExportSummary
from twin.scan.summaries import CheckSummary, ExamMetrics, RescanMetrics, RunSummary, ScanMetrics
from twin.scenario.keys import models_of
from twin.scenario.model import SECTIONS, Scenario
from twin.scenario.schema import descriptions, own_descriptions
from twin.storage.results import Heading
from twin.studies.fit.cohort import FitSummary
from twin.studies.optimise.summary import OptimiseSummary
from twin.studies.profile.study import ProfileSummary
from twin.studies.replay.result import ReplaySummary
from twin.studies.sensitivity.study import SensitivitySummary
from twin.studies.size.summary import SizeSummary
from twin.studies.study import StudySummary
from twin.studies.sweep import CompareSummary, SweepSummary

_INTRODUCTION = """# Reference

Every key of a [scenario](scenarios.md), then the [metrics](#metrics), and then the
[keys of each summary](#summary-keys). `make reference` generates this page from the code.
A preset's values are shown by `twin check`.
"""
_OF_TRAINING = """## Training

These are no keys of a scenario, but those of [`twin train --set`](cnn.md#training). Each model has
defaults of its own.
"""
_OF_METRICS = """## Metrics

A run has these in its summary, and a study as the columns of `scans.csv`.
[The model](model.md#metrics) defines the residual, and [images](images.md#scores) the scores.
"""
_OF_SUMMARIES = """## Summary keys

These are the keys of `summary.json`, of what `--json` prints, and of `result.summary` in Python.
A time or a part that does not apply is null. A run also lists the keys that were `overridden`.
"""
_METRICS = {
    ScanMetrics: "Metrics of a scan",
    RescanMetrics: "Metrics of a scan that may be done again",
    ExamMetrics: "Metrics of an exam",
}
_SUMMARIES = {
    Heading: "Every command",
    RunSummary: "`twin run`",
    CheckSummary: "`twin check`",
    ExamCheckSummary: "`twin check` of an exam",
    ExportSummary: "`twin export`",
    StudySummary: "Every study",
    CompareSummary: "`twin compare`",
    SweepSummary: "`twin sweep`",
    SizeSummary: "`twin size`",
    OptimiseSummary: "`twin optimise`",
    SensitivitySummary: "`twin sensitivity`",
    ProfileSummary: "`twin profile`",
    ReplaySummary: "`twin replay`",
    FitSummary: "`twin fit`",
    TraceSummary: "`twin trace`",
    CohortSummary: "`twin trace` of a glob",
    TrainSummary: "`twin train`",
    CorrectionSummary: "`twin rowpair correct`",
    BenchmarkSummary: "`twin rowpair benchmark`",
}


def reference() -> str:
    """The page's text."""
    parts = [_INTRODUCTION, "## Top level\n", _table(Scenario, {})]
    parts += _sections(Scenario, "", set())
    parts += [
        _OF_TRAINING,
        _table(Recipe, {}),
        _OF_METRICS,
        *map(_metrics, _METRICS),
        _OF_SUMMARIES,
    ]
    titles = _METRICS | _SUMMARIES
    for summary in _SUMMARIES:
        parts += _summary(summary, titles)
    return "\n".join(filter(None, parts))


def _metrics(metrics: type) -> str:
    rows = [
        f"| `{key}` | {METRICS[key].title if key in METRICS else ''} | {text} |\n"
        for key, text in _meanings(metrics)[0].items()
    ]
    return f"### {_METRICS[metrics]}\n\n| Key | In reports | Meaning |\n|---|---|---|\n" + "".join(
        rows
    )


def _summary(summary: type, titles: dict[type, str]) -> Iterator[str]:
    """A summary's table, and then those of its parts. A part that is new joins `titles`."""
    (meanings, shared), rows, parts = _meanings(summary), [], []
    for key, text in meanings.items():
        for part in _typed_dicts(summary.__annotations__[key]):
            if part not in titles:
                titles[part] = f"`{key}` in {titles[summary].lower()}"
                parts.append(part)
            text += f" See {_link(titles[part])}."
        rows.append(f"| `{key}` | {text} |\n")
    yield f"### {titles[summary]}\n"
    if links := [_link(titles[base]) for base in shared if base is not Heading]:
        yield f"See also: {', '.join(links)}.\n"
    yield "| Key | Meaning |\n|---|---|\n" + "".join(rows)
    for part in parts:
        yield from _summary(part, titles)


def _meanings(summary: type) -> tuple[dict[str, str], list[type]]:
    """The docstring of each key, but for those of bases with a table of their own; and those bases.

    Before Python 3.12 a TypedDict forgets its bases, so they are read from its source.
    """
    definition = ast.parse(inspect.getsource(summary)).body[0]
    assert isinstance(definition, ast.ClassDef)
    names = vars(inspect.getmodule(summary))
    meanings, shared = dict[str, str](), list[type]()
    for base in filter(is_typeddict, (names[ast.unparse(name)] for name in definition.bases)):
        inherited, bases = ({}, [base]) if base in _METRICS | _SUMMARIES else _meanings(base)
        meanings |= inherited
        shared += bases
    texts = own_descriptions(summary)
    for statement in definition.body:
        if isinstance(statement, ast.AnnAssign):
            if (key := ast.unparse(statement.target)) not in texts:
                raise SystemExit(f"{summary.__name__}.{key} needs a docstring, for the reference")
            meanings[key] = " ".join(texts[key].split())
    return meanings, shared


def _typed_dicts(annotation: Any) -> list[type]:
    if is_typeddict(annotation):
        return [annotation]
    return [found for inner in get_args(annotation) for found in _typed_dicts(inner)]


def _link(title: str) -> str:
    anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
    return f"[{title}](#{anchor})"


def _sections(model: type[BaseModel], prefix: str, seen: set[type]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        kinds: dict[type[BaseModel], list[str]] = {}
        for kind, inner in models_of(field):
            kinds.setdefault(inner, []).append(kind)
        if not kinds.keys() - seen:
            continue
        seen.update(kinds)
        key = prefix + name
        yield f"## `{key}`\n"
        if key in SECTIONS:
            yield f"The default kind is `{SECTIONS[key].default}`.\n"
        above: dict[str, str] = {}
        for inner, names in kinds.items():
            if any(names):
                yield f"### {', '.join(f'`{kind}`' for kind in names)}\n"
            yield _first_paragraph(inner) + "\n"
            yield _table(inner, above)
        for inner in kinds:
            yield from _sections(inner, f"{key}.", seen)


def _table(model: type[BaseModel], above: dict[str, str]) -> str:
    """A model's keys. Rows that `above` holds already are only named, and new ones join it."""
    properties = model.model_json_schema()["properties"]
    rows, repeated, texts = [], [], descriptions(model)
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        values = "a section" if any(models_of(field)) else _values(properties[name])
        cells = (f"`{name}`", "" if field.is_required() else _shown(default), values)
        text = " ".join(texts.get(name, "As above.").split())
        if isinstance(span := properties[name].get("plausible"), list):
            text += f" Plausible: {span[0]:g} to {span[1]:g}."
        row = f"| {' | '.join(cells)} | {text} |\n"
        if above.get(name) == row:
            repeated.append(cells[0])
        elif name != "kind":
            rows.append(row)
            above[name] = row
    table = "| Key | Default | Values | Meaning |\n|---|---|---|---|\n" + "".join(rows)
    also = f"As above: {', '.join(repeated)}.\n"
    return "\n".join(text for text, wanted in ((table, rows), (also, repeated)) if wanted)


def _shown(value: Any) -> str:
    if isinstance(value, BaseModel):
        value = getattr(value, "kind", {})
    return "" if value in ({}, "") else f"`{_yaml(value)}`"


def _yaml(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_yaml, value))}]"
    return f"{round(value, 4):g}" if isinstance(value, float) else json.dumps(value).strip('"')


def _values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return "; or ".join(filter(None, map(_values, schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum", [schema.get("const")]))
    if schema.get("type") == "array":
        return f"a list of {schema['maxItems']}" if "prefixItems" in schema else "a list"
    if schema.get("type") in ("number", "integer"):
        signs = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
        bounds = [f"{sign} {schema[name]:,.10g}" for name, sign in signs.items() if name in schema]
        return ", ".join(bounds) or "a number"
    names = {"boolean": "`true`, `false`", "string": "text", "object": "a mapping", "null": ""}
    return "a file" if schema.get("format") == "path" else names.get(schema.get("type", "null"), "")


def _first_paragraph(model: type[BaseModel]) -> str:
    return " ".join(inspect.cleandoc(model.__doc__ or "").split("\n\n")[0].split())


if __name__ == "__main__":
    print(reference(), end="")
