"""A population from a cohort's traces, and how it compares with them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motion_models.caches import kept
from motion_models.file import MotionFile
from motion_models.motion import MotionSettings
from motion_models.poses import Floats
from motion_models.recording import CAMERA_INTERVAL_S
from motion_models.scores import scores
from motion_models.statistics import STEP_S, tracker_noise_mm
from motion_models.synthetic.population import Population
from motion_models.trace import JERK_S
from twin.errors import InputError
from twin.results import CommandResult
from twin.scan.build import build
from twin.scan.pipeline import measure
from twin.scenario.model import Scenario
from twin.scenario.paths import by_folder
from twin.scenario.typed_traces import typed_paths_of
from twin.scenario.yaml_loader import dump_yaml
from twin.storage.results import Heading, heading, sha256_of
from twin.studies.fit.estimation import CohortStatistics, SyntheticPeople, estimate, keys_of
from twin.studies.fit.moments import Lags, moments_of, moves_of
from twin.studies.fit.movements import CHOICES, JERK_DURATIONS_S, clearly_better
from twin.threads import one_thread

FEWEST_TRACES, MOST_TRACES = 3, 5000
SHORTEST_S, LONGEST_INTERVAL_S = 60, 10
POPULATION = "population.yaml"
SCAN_METRICS = ("repeats", "residual_weighted_mm")
_PHASES, _DRAWS, _PEOPLE = 8, 320, 1024
_DRAWN, _MOST_SCANNED, _MOST_SCANS_EACH = 400, 200, 4


class FitSummary(Heading):
    """The summary of `twin fit`."""

    traces: int
    """The number of traces, without copies."""
    traces_scanned: int
    """How many of the traces were scanned, to compare them with the population."""
    interval_s: float
    """The median time between samples."""
    interval_range_s: list[float]
    """The shortest and the longest such time among the traces."""
    duration_s: float
    """The median length of a trace."""
    between_samples: str
    """How the traces were played between their samples."""
    add_fast_motion: bool
    """Whether they were played `filled`."""
    noisy_traces: int
    """The number of traces whose fast motion looks like a tracker's noise."""
    motion: dict[str, Any]
    """The population, as a scenario's `motion` section."""
    fitted_keys: list[str]
    """The keys of `motion` that the traces decided. The others are assumed."""
    measured: dict[str, dict[str, float]]
    """The mean and the percentiles of the traces' motion, and of their repeats and residual."""
    fitted: dict[str, dict[str, float]]
    """The same statistics for new people of the population."""
    assumptions: list[str]
    """What was taken for granted in reading the traces."""
    inputs: dict[str, str]
    """The SHA-256 of each input file, by its path as typed."""
    copies: int
    """The number of traces that were left out as copies."""
    files: str
    """The glob or the files, as typed."""


@dataclass(frozen=True)
class Person:
    """One trace of a cohort."""

    subject: int
    """The trace's place among the files that were named, as `twin trace` lists them."""
    name: str
    """The file's own name. A folder's can be a patient's, and is given only as typed."""
    file: MotionFile


def people_of(named: Sequence[MotionFile]) -> tuple[list[Person], int]:
    """Each file or match of a glob, but for copies of an earlier one, and the number of those.

    Copies hold the same samples, however they are named or saved.
    """
    matches = [(file, path) for file in named for path in file.matches()]
    people: dict[bytes, Person] = {}
    for subject, (typed, path) in enumerate(matches):
        file = typed.model_copy(update={"path": path, "at_navigators": None})
        trace = file.read().trace
        content = hashlib.sha256(trace.times_s.tobytes() + trace.poses.tobytes()).digest()
        name = (typed.path if path.is_dir() else path).name
        people.setdefault(content, Person(subject, name, file))
        if len(people) > MOST_TRACES:
            break
    if not FEWEST_TRACES <= len(people) <= MOST_TRACES:
        found = f"{len(matches):,}"
        if len(people) < min(len(matches), FEWEST_TRACES):
            found = f"{len(people)}, since the others of these {found} are copies"
        raise InputError(
            f"a population needs {FEWEST_TRACES} to {MOST_TRACES:,} traces, not {found}; "
            "name a glob that matches one for each person. "
            "A single trace can be a scenario's `motion` as it is"
        )
    return list(people.values()), len(matches) - len(people)


def fit(named: Sequence[MotionFile]) -> CommandResult[FitSummary]:
    """A population that moves as the traces do when a scan plays them.

    Slow traces are filled in by default, so the population has the motion that their rate hides.
    The table `people` has a row for each trace, and for each person drawn to compare with them.
    """
    cohort, copies = people_of(named)
    files = [person.file for person in cohort]
    with one_thread():
        described = pd.DataFrame(map(_described, files))
        interval_s, duration_s = described[["interval_s", "duration_s"]].median()
        shows_jerks = bool(described["interval_s"].max() <= 1.01 * CAMERA_INTERVAL_S)
        lags = Lags.of(duration_s, shows_jerks)
        timing = {} if shows_jerks else _timing(files[0], interval_s)
        keys = _fitted_keys(files, lags, timing, shows_jerks)
        origin = f"{len(files)} traces with a pose every {interval_s:.3g} s"
        population = Population.model_validate(timing | keys | {"fitted_to": origin})
        people = _compared(cohort, population, lags.duration_s)
    notes = dict.fromkeys(note for file in files[:20] for note in file.read().notes)
    summary: FitSummary = {
        **heading("fit"),
        "traces": len(files),
        "traces_scanned": int((people["source"] == "measured").sum()),
        "interval_s": interval_s,
        "interval_range_s": [described["interval_s"].min(), described["interval_s"].max()],
        "duration_s": duration_s,
        "between_samples": files[0].between_samples,
        "add_fast_motion": files[0].between_samples == "filled",
        "noisy_traces": int(described["is_noisy"].sum()),
        "motion": population.model_dump(mode="json", exclude={"parts"}),
        "fitted_keys": list(keys),
        "measured": _statistics(people[people["source"] == "measured"]),
        "fitted": _statistics(people[people["source"] == "fitted"]),
        "assumptions": list(notes),
        "inputs": _hashes(named),
        "copies": copies,
        "files": str(named[0].path) + (f" and {len(named) - 1} more" if len(named) > 1 else ""),
    }
    text = (
        f"format: {summary['format']}\n# Written by `twin fit`. Every key can be edited.\n"
        f"# Fitted: {', '.join(keys)}.\n" + dump_yaml({"motion": summary["motion"]})
    )
    return CommandResult(
        summary,
        tables={"people": people},
        files={POPULATION: text},
        attributes={"motion": dict(summary["motion"])},
        files_read=files_read(named),
    )


def files_read(named: Sequence[MotionFile]) -> list[Path]:
    """Every match of these files, with its sidecars."""
    matches = (file.model_copy(update={"path": path}) for file in named for path in file.matches())
    return [path for match in matches for path in match.input_files()]


def _hashes(named: Sequence[MotionFile]) -> dict[str, str]:
    """The hash of each trace and sidecar, by no more of its path than was typed."""
    hashes = {str(path.absolute()): sha256_of(path) for path in files_read(named)}
    traces = {path.absolute() for file in named for path in file.matches()}
    paths = typed_paths_of(named)
    return {paths.label(Path(path)): sha for path, sha in by_folder(hashes, traces).items()}


def _described(file: MotionFile) -> dict[str, Any]:
    found = file.read()
    if found.trace.duration_s < SHORTEST_S or found.interval_s > LONGEST_INTERVAL_S:
        raise InputError(
            f"{file.path} lasts {found.trace.duration_s:.4g} s, with a pose every "
            f"{found.interval_s:.3g} s. A fit needs at least {SHORTEST_S} s, and a pose every "
            f"{LONGEST_INTERVAL_S} s; check its times, or leave it out"
        )
    return {
        "interval_s": found.interval_s,
        "duration_s": found.trace.duration_s,
        "is_noisy": bool(tracker_noise_mm(found)),
    }


def _timing(file: MotionFile, interval_s: float) -> dict[str, float]:
    """The keys with which a population moves as fast as these traces are played."""
    usual = Population()
    if file.between_samples == "filled":
        return {"jerk_duration_s": file.jerk_duration_s, "jerk_hold_s": file.jerk_hold_s}
    jerk_s = JERK_S if file.between_samples == "jerk" else max(interval_s, usual.jerk_duration_s)
    wander_s = max(1.5 * interval_s, usual.wander_every_s)
    return {"jerk_duration_s": round(jerk_s, 2), "wander_every_s": round(wander_s, 2)}


def _fitted_keys(
    files: Sequence[MotionFile], lags: Lags, timing: dict[str, float], shows_jerks: bool
) -> dict[str, Any]:
    """The population's traits, and those other keys that the traces show to differ."""
    moments = np.concatenate([_measured_moments(file, n, lags) for n, file in enumerate(files)])
    measured = CohortStatistics(moments, len(files))

    def fitted(changes: dict[str, float], fewer: int) -> tuple[Floats, float]:
        population = Population.model_validate(timing | changes)
        return estimate(
            measured, SyntheticPeople(population, lags, _DRAWS // fewer, _PEOPLE // fewer)
        )

    choices = CHOICES | ({"jerk_duration_s": JERK_DURATIONS_S} if shows_jerks else {})
    changes = clearly_better(lambda changes: fitted(changes, fewer=4)[1], choices)
    return keys_of(fitted(changes, fewer=1)[0]) | changes


def _measured_moments(file: MotionFile, subject: int, lags: Lags) -> Floats:
    """Several rows of moments for one trace, each from as many steps as a synthetic person has.

    The rows of a long trace cover different stretches. A short one is mirrored, as in a scan.
    """
    motion = file.build(np.random.default_rng(subject))
    spare_s = max(file.read().trace.duration_s - lags.duration_s, 0)
    phases = (np.arange(_PHASES) + 0.5) / _PHASES
    return moments_of(np.array([moves_of(motion, lags.times_s(p, p * spare_s)) for p in phases]))


def _compared(cohort: Sequence[Person], population: Population, duration_s: float) -> pd.DataFrame:
    """The traces, and new people of the population, each in the default scan under `imoco`.

    What is filled in differs from scan to scan, so each trace of a small cohort has several.
    """
    scenario = Scenario.model_validate({"registration": "statistical"})

    def measures(
        motion: MotionSettings, subject: int, seed: int = scenario.seed
    ) -> dict[str, float]:
        keys = scenario.model_copy(update={"motion": motion, "subject": subject, "seed": seed})
        with kept(megabytes=1).loans() as borrow:  # The motion is drawn once, for both uses.
            metrics = measure(scan := build(keys, borrow=borrow), SCAN_METRICS)
            poses = scan.subject_motion().poses(np.arange(int(duration_s) + 1.0))
        in_1_s, in_5_s = (scores(poses[:-lag], poses[lag:]) for lag in (1, int(STEP_S)))
        return {
            "rms_step_in_1_s_mm": float(np.sqrt(np.mean(in_1_s**2))),
            "median_step_in_5_s_mm": float(np.median(in_5_s)),
            "p95_step_in_5_s_mm": float(np.percentile(in_5_s, 95)),
            "farthest_mm": float(scores(poses[0], poses).max()),
            **{key: metrics[key] for key in SCAN_METRICS},
        }

    rows: list[dict[Any, Any]] = []
    seeds = range(1, 1 + np.clip(_MOST_SCANNED // len(cohort), 1, _MOST_SCANS_EACH))
    for n, person in enumerate(cohort[:: math.ceil(len(cohort) / _MOST_SCANNED)]):
        means = pd.DataFrame([measures(person.file, n, seed) for seed in seeds]).mean().to_dict()
        rows.append(
            {"source": "measured", "trace": person.name, **means, "subject": person.subject}
        )
    for n in range(_DRAWN):
        rows.append({"source": "fitted", "trace": "", **measures(population, n), "subject": n})
    return pd.DataFrame(rows)


def _statistics(people: pd.DataFrame) -> dict[str, dict[str, float]]:
    numbers = people.drop(columns=["source", "trace", "subject"])
    found = numbers.quantile([0.1, 0.5, 0.9]).set_axis(["p10", "median", "p90"])
    found.loc["mean"], found.loc["standard_error"] = numbers.mean(), numbers.sem()
    return {str(name): {str(k): float(v) for k, v in found[name].items()} for name in numbers}
