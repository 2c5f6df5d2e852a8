"""Two designs as one scenario, which the page scans and saves.

Its own keys are the proposal's, so `twin run` and `twin export` take the proposal from it. The arm
`today` leads back to the pinned design.
"""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from twin.errors import RunError
from twin.explore.untrusted import named_files
from twin.scenario.model import Scenario
from twin.scenario.overrides import override
from twin.scenario.source import Source
from twin.scenario.yaml_loader import dump_yaml

TODAY, PROPOSAL = "today", "proposal"
SCENARIO_FILE, ARCHIVE = "design.yaml", "design.zip"

_COMMENT = f"""\
# Saved by `twin explore`. `twin compare {SCENARIO_FILE}` gives the page's numbers.
# The page scans with a surrogate for the registration and makes no image, and so does this file.
"""


def differences(today: Scenario, proposal: Scenario) -> dict[str, tuple[Any, Any]]:
    """Today's value and the proposal's, by each dotted key that differs.

    A section of another kind counts as one key.
    """
    return dict(_differences(_in_use(today), _in_use(proposal), ""))


def paired(today: Source, proposal: Source) -> Source:
    """The proposal, with an arm for each design; or with its own alone if they are the same."""
    wanted = today.resolve()
    back = {key: old for key, (old, _) in differences(wanted, proposal.resolve()).items()}
    if not back:
        return replace(proposal, keys=proposal.keys | {"arms": {PROPOSAL: {}}})
    arms = {TODAY: override({}, back), PROPOSAL: {}}
    source = replace(proposal, keys=proposal.keys | {"arms": arms})
    if lost := differences(wanted, source.arm(TODAY).resolve()):
        raise RunError(f"no arm leads back to the pinned {', '.join(lost)}; pin a design anew")
    return source


def saved(source: Source, drops: Path) -> tuple[str, bytes]:
    """The name and the content of the scenario's file, or of an archive with its dropped files."""
    places = {key: source.folder / text for key, text in named_files(source.keys).items()}
    others = {key: place for key, place in places.items() if not place.is_relative_to(drops)}
    keys = {"format": source.resolve().format, **source.keys}
    text = _COMMENT + dump_yaml(source.typed_paths().saved(keys, others, Path.cwd()))
    folders = {
        drops / places[key].relative_to(drops).parts[0] for key in places.keys() - others.keys()
    }
    if not folders:
        return SCENARIO_FILE, text.encode()
    with zipfile.ZipFile(
        content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as out:
        out.writestr(SCENARIO_FILE, text)
        for path in sorted(path for folder in folders for path in folder.rglob("*")):
            out.write(path, path.relative_to(drops))
    return ARCHIVE, content.getvalue()


def _in_use(scenario: Scenario) -> dict[str, Any]:
    """An exam's scans hold all that they take from the keys around them."""
    keys = scenario.resolved()
    if scenario.exam is None:
        return keys
    in_scans = next(iter(keys["exam"]["scans"].values()))
    return {key: value for key, value in keys.items() if key not in in_scans}


def _differences(
    old: Mapping[str, Any], new: Mapping[str, Any], prefix: str
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    absent = "none" if prefix == "exam.scans." else None
    for key in {**old, **new}:
        was, now = old.get(key, absent), new.get(key, absent)
        if isinstance(was, dict) and isinstance(now, dict) and was.get("kind") == now.get("kind"):
            yield from _differences(was, now, f"{prefix}{key}.")
        elif was != now:
            yield prefix + key, (was, now)
