"""Measures a registration, local or remote, on rendered navigators with known motion."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NotRequired, cast

import numpy as np
import pandas as pd

from motion_models.poses import Floats, Pose, from_vector, identity, invert, to_vector
from motion_models.scores import RADIUS_MM, score
from twin.acquisition.navigator import Volume
from twin.errors import InputError, RunError, option
from twin.random_streams import Purpose, stream
from twin.registration import interface
from twin.registration.interface import ImageRegistration
from twin.registration.latency import LogNormalLatency
from twin.registration.remote.method import RemoteRegistration, RemoteSettings
from twin.registration.remote.network import Exchange
from twin.results import CommandResult
from twin.scan.build import build
from twin.scan.pipeline import Progress
from twin.scenario.model import Scenario, for_subject
from twin.scenario.paths import by_folder, paths_in
from twin.scenario.source import Source
from twin.scenario.yaml_loader import dump_yaml
from twin.storage.results import Heading, heading
from twin.studies.profile import surrogate
from twin.studies.profile.calibration import Calibration, calibrate
from twin.studies.varied_keys import scenario_text
from twin.threads import one_thread
from twin.tracking.navigator.surrogate import displacements
from twin.tracking.navigator.tracker import partition_times_s

SERVER_LOG, MEND = "server-latency.csv", "mend.yaml"
SIZES_MM = (0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0)
DISTANCES_MM, LEFT_MM = (2.0, 5.0, 10.0), 0.25
"""How far the head is from its reference pose, while the FOV follows it to within `LEFT_MM`."""
MIN_SAMPLES, MAX_SAMPLES = 5, 10_000
LATENCY_LOG, SURROGATE, SURROGATE_LOG = "latency.csv", "stand-in.yaml", "stand-in-latency.csv"


class ProfileSummary(Heading):
    """The summary of `twin profile`."""

    description: str
    """The scenario's description."""
    inputs: dict[str, str]
    """The SHA-256 of each input file, by its path as typed."""
    method: str
    """The registration's kind."""
    navigators: int
    """The number of navigators behind `sizes`."""
    sizes: list[dict[str, Any]]
    """For each size of motion: the method's errors, gain, bias, noise, failures and latency."""
    distances: list[dict[str, Any]]
    """Its errors with the head at each distance from its reference pose, and the FOV on the
    head."""
    stand_in: dict[str, Any]
    """The surrogate, as a `registration` section."""
    pace_s: float
    """The least time from one request to the next."""
    first: dict[str, Any]
    """The latency and any failure of the very first request, which is kept out of the log."""
    assumptions: list[str]
    """What the result takes for granted."""
    scenario_text: str
    """The scenario, as YAML."""
    link: NotRequired[dict[str, Any]]
    """For a server: its round trips, its faults and its calibration."""


class _Pacer:
    """Starts registrations no closer together than a scanner would."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._due_s = interval_s, 0.0

    def restart(self) -> None:
        """The next one is due an interval from now."""
        self._due_s = time.monotonic() + self._interval_s

    def align(self, method: ImageRegistration, moving: Volume) -> interface.Result:
        """Wait until the next registration is due, and time it."""
        if (wait_s := self._due_s - time.monotonic()) > 0:
            time.sleep(wait_s)
        self.restart()
        return method.timed_align(moving)


def _calibrated(
    server: RemoteRegistration, render: Callable[[Pose], Volume], voxel_mm: Sequence[float]
) -> dict[str, Any]:
    """The calibration's findings. Later replies are read with the corrected settings."""
    failures: Counter[str] = Counter()

    def ask(pose: Pose) -> Sequence[float] | None:
        result = server.align(render(pose))
        failures[result.failure] += 1
        return result.six

    found = calibrate(ask, server.settings, voxel_mm)
    if not found.is_understood and not failures[""]:
        raise RunError(
            f"the server gave no pose; its commonest failure: {failures.most_common()[0][0]}"
        )
    if found.mend and server.settings.method:
        # The twin's own server takes the same settings, so they would change both ends alike.
        findings = [*found.findings, "That is the method's own doing; no setting can fix it."]
        found = Calibration(findings, error_before_mm=found.error_before_mm)
    mend = {key: tuple(v) if isinstance(v, list) else v for key, v in found.mend.items()}
    server.settings = server.settings.model_copy(update=mend)
    return vars(found)


def _link_columns(result: interface.Result) -> dict[str, Any]:
    """A server's own columns. A request that broke off or was never sent has no latency."""
    if not isinstance(result, Exchange):
        return {}
    columns = {"fault": result.fault, "server_ms": round(result.server_ms, 3)}
    if result.fault in ("link", "skipped"):
        columns |= {"latency_ms": float("nan"), "scanner_ms": float("nan")}
    return columns


def _link_metrics(table: pd.DataFrame) -> dict[str, Any]:
    """The round trips and the faults of a profile's navigators."""
    trips_ms = table["latency_ms"]
    times_ms = {
        "round_trip_median_ms": trips_ms.median(),
        "round_trip_p99_ms": trips_ms.quantile(0.99, interpolation="higher"),
        "round_trip_max_ms": trips_ms.max(),
        "server_median_ms": table["server_ms"].dropna().median(),
    }
    return {
        **{key: None if pd.isna(ms) else float(ms) for key, ms in times_ms.items()},
        "timeouts": int((table["fault"] == "timeout").sum()),
        "broken": int((table["fault"] == "link").sum()),
        "not_sent": int((table["fault"] == "skipped").sum()),
    }


def _log_of(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A column as a latency log. A request with no reply is a timeout."""
    log = table[[column]].set_axis(["latency_ms"], axis=1)
    if "fault" not in table:
        return log
    return log.where(table["fault"] == "", 0).assign(fault=table["fault"])


def _result(
    summary: ProfileSummary, navigators: pd.DataFrame, followed: pd.DataFrame
) -> CommandResult[ProfileSummary]:
    """The tables and files of a profile.

    `navigators` has a row for each navigator, with the true and the found motion in mm and degrees.
    `followed` has the like for a head at each of `DISTANCES_MM`, which the FOV has followed.
    """
    logs = {LATENCY_LOG: _log_of(navigators, "latency_ms")}
    files = {SURROGATE: dump_yaml({"registration": summary["stand_in"]})}
    if summary["stand_in"].get("latency", {}).get("path") == SURROGATE_LOG:
        usual = navigators[navigators["size_mm"] <= surrogate.USUAL_MM]
        logs[SURROGATE_LOG] = _log_of(usual, "scanner_ms")
    if link := summary.get("link"):
        if fix := link["calibration"]["mend"]:
            files[MEND] = dump_yaml({"registration": fix})
        if navigators["server_ms"].notna().any():
            logs[SERVER_LOG] = _log_of(navigators, "server_ms")
    tables = {"navigators": navigators, "followed": followed}
    tables |= {Path(name).stem: log for name, log in logs.items()}
    return CommandResult(summary, tables=tables, files=files)


def profile(
    source: Source, samples: int, progress: Progress | None = None, pace: str = "none"
) -> CommandResult[ProfileSummary]:
    """Register `samples` navigators of each size, and fit the surrogate."""
    if not MIN_SAMPLES <= samples <= MAX_SAMPLES:
        raise InputError(f"{option('samples', samples)}: give {MIN_SAMPLES} to {MAX_SAMPLES:,}")
    if pace not in ("none", "tr"):
        raise InputError(f"{option('pace', pace)}: choose none or tr")
    scenario = source.resolve()
    if not scenario.plays_navigators:
        raise InputError(f"tracker: {scenario.tracker.kind} has no registration to profile")
    scenario = for_subject(scenario, scenario.subject)
    rows = []
    start: dict[str, Any] = {}
    with source.named_in_errors(), scenario.steady_inputs() as inputs, one_thread():
        pace_s = build(scenario).timing.tr_us / 1e6 if pace == "tr" else 0
        for row in _measurements(source, scenario, samples, _Pacer(pace_s), start):
            rows.append(row)
            if progress:
                progress(len(rows), samples * (len(SIZES_MM) + len(DISTANCES_MM)))
    table = pd.DataFrame([row for row in rows if "distance_mm" not in row])
    followed = pd.DataFrame([row for row in rows if "distance_mm" in row])
    latency = scenario.registration.latency
    block = surrogate.fitted(table) | {"error_per_mm": surrogate.error_per_mm(followed, table)}
    by_b0 = displacements(scenario.navigator, scenario.navigator_b0, scenario.sequence.field_t)
    block |= {key: list(mm) for key, mm in by_b0.items() if any(mm)}
    if latency.quantiles_ms(np.array([0.5])) is None:
        block["latency"] = {"kind": "log", "path": SURROGATE_LOG}
    elif latency != LogNormalLatency():  # Written out, the assumed default would pass for stated.
        block["latency"] = latency.model_dump(mode="json")
    summary = ProfileSummary(
        **heading("profile"),  # type: ignore[typeddict-item]
        description=scenario.description,
        inputs=by_folder(inputs, {place for _, place in paths_in(scenario)}),
        method=scenario.registration.kind,
        navigators=len(table),
        sizes=[surrogate.size_metrics(group) for _, group in table.groupby("size_mm")],
        distances=[
            surrogate.distance_metrics(group) for _, group in followed.groupby("distance_mm")
        ],
        stand_in=block,
        pace_s=pace_s,
        first=start["first"],
        assumptions=[
            "Each navigator sees a still head. Either the FOV is off the head in a random "
            "direction, or the head is off its reference pose and the FOV has followed it.",
            "Latencies are this computer's wall-clock times, on one thread.",
            *scenario.head.assumptions(),
            *scenario.navigator.assumptions(),
        ],
        scenario_text=scenario_text(source),
    )
    if isinstance(scenario.registration, RemoteSettings):
        summary["link"] = _link_metrics(table) | {"calibration": start["calibration"]}
        where = scenario.registration.address or "the twin's own server, on loopback"
        summary["assumptions"][1] = f"Latencies are real round trips to {where}."
    return _result(
        cast("ProfileSummary", source.typed_paths().in_summary(summary)), table, followed
    )


def _measurements(
    source: Source, scenario: Scenario, samples: int, pacer: _Pacer, start: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """A row for each navigator. `start` is given the first request and any calibration."""
    motions, noise, times = (
        stream(scenario.seed, scenario.subject, purpose)
        for purpose in (Purpose.MOTION, Purpose.NAVIGATOR_NOISE, Purpose.LATENCY)
    )
    settings = scenario.registration
    if isinstance(settings, RemoteSettings):  # A fallback's results would pass for the server's.
        settings = settings.model_copy(update={"fallback": None})
    method = settings.build(noise)
    if not isinstance(method, ImageRegistration):
        problem = f"{scenario.registration.kind} sees no images; name a method such as iterative"
        raise source.error(("registration",), problem)
    latency = scenario.registration.build_latency(times)
    images = build(scenario).navigator_images()
    signals = images.signals.usual

    partitions_s = partition_times_s(images.timing, scenario.navigator.matrix[2])

    def render(pose: Pose) -> Volume:
        return images.volume(identity(), invert(pose), images.signals.reference, noise)

    def measured(reference: int, order: int, size_mm: float, distance_mm: float) -> dict[str, Any]:
        """One navigator's row. The jaw is as at a random time in an hour."""
        true, head = _random_motion(motions, size_mm), _random_motion(motions, distance_mm)
        jaw_deg = images.jaw_deg(motions.uniform(0, 3600) + partitions_s)
        place = (reference + order) % len(signals)
        volume = images.volume(head, head @ invert(true), signals[place], noise, jaw_deg=jaw_deg)
        result = pacer.align(method, volume)
        found = result.pose
        return {
            "reference": reference,
            **({"distance_mm": distance_mm} if distance_mm else {}),
            "size_mm": size_mm,
            "second": place > 0,
            **dict(zip(surrogate.TRUE, _axes(true), strict=True)),
            **dict(zip(surrogate.FOUND, _axes(found), strict=True)),
            "error_mm": math.nan if found is None else score(true, found),
            "failure": (result.failure or "no pose") if found is None else "",
            "iterations": result.iterations,
            "latency_ms": round(result.elapsed_ms, 3),
            "scanner_ms": round(latency.draw_ms(result, 0), 3),
            **_link_columns(result),
        }

    with method:
        # Each reference meets every size once, so its own noise can be told from the others'.
        for reference in range(samples):
            method.prepare(render(identity()))
            pacer.restart()
            if not reference:
                first = pacer.align(method, render(identity()))  # It also loads and compiles.
                start["first"] = {"latency_ms": first.elapsed_ms, "failure": first.failure}
            if isinstance(method, RemoteRegistration) and not reference:
                voxel_mm = scenario.navigator.voxel_mm
                start["calibration"] = _calibrated(method, render, voxel_mm)
                pacer.restart()
            elif isinstance(method, RemoteRegistration):
                # A raw server meets a new reference only now, which in a scan happens once.
                pacer.align(method, render(identity()))
            for n in motions.permutation(len(SIZES_MM)).tolist():
                yield measured(reference, n, SIZES_MM[n], 0)
            for distance_mm in DISTANCES_MM:
                yield measured(reference, 0, LEFT_MM, distance_mm)


def _random_motion(rng: np.random.Generator, size_mm: float) -> Pose:
    """A translation and a rotation in any direction, which share the score at random."""
    direction, axis = (unit / np.linalg.norm(unit) for unit in rng.standard_normal((2, 3)))
    rotation_mm = size_mm * rng.uniform(0.2, 0.8)
    angle = 2 * math.asin(rotation_mm / (2 * RADIUS_MM))
    return from_vector([*direction * (size_mm - rotation_mm), *axis * angle])


def _axes(pose: Pose | None) -> Floats:
    if pose is None or not np.isfinite(pose).all():
        return np.full(6, np.nan)
    six = to_vector(pose)
    return np.concatenate([six[:3], np.degrees(six[3:])])
