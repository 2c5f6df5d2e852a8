"""The commands of studies: compare, sweep, size, optimise, sensitivity and profile."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from twin.cli import options
from twin.cli.options import show

Jobs = Annotated[
    int | None,
    typer.Option("--jobs", help="Worker processes; by default every core. 0 scans in this one."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
]
Quick = Annotated[
    bool,
    typer.Option(
        "--quick",
        help="Use a surrogate for the registration, and render a few scans to correct it.",
    ),
]
Surrogate = Annotated[
    bool, typer.Option(help="Use a quick surrogate for the registration where that is sound.")
]


def _run_study(command: str, scenario: str, as_json: bool, **given: Any) -> None:
    """Run and print a study. A command's options are its function's in `twin.api`, by name."""
    from twin.api import studies as api
    from twin.report.console import progress_bar, say
    from twin.storage.results import ONE_PAGE

    with progress_bar("Scans") as progress:
        given["plugins"] = given["plugins"] or ()
        given |= {"name": Path(scenario).stem, "notice": partial(say, stderr=True)}
        study = getattr(api, command)(scenario, progress=progress, **given)
    show(study, as_json, study.folder)
    if "decision" in study.summary:
        say(f"One page: {study.folder / ONE_PAGE}", stderr=as_json)


def compare(
    scenario: options.Scenario,
    today: Annotated[
        str | None, typer.Option(metavar="ARM", help="The baseline; by default the first arm.")
    ] = None,
    proposal: Annotated[
        str | None,
        typer.Option(metavar="ARM", help="The arm to set against it; by default the best."),
    ] = None,
    quick: Quick = False,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugins: options.Plugin = None,
) -> None:
    """Run every arm of a scenario on the same subjects, and say which is better."""
    _run_study("compare", **locals())


def sweep(
    scenario: options.Scenario,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help="A,B,C or START:STOP:STEP; repeat it for a grid."),
    ] = None,
    quick: Quick = False,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugins: options.Plugin = None,
) -> None:
    """Run a grid of values of any keys on the same subjects."""
    vary = vary or []
    _run_study("sweep", **locals())


def size(
    scenario: options.Scenario,
    on_time: Annotated[
        float | None,
        typer.Option(help="Answer with the lead time that keeps this share on time, as 0.99."),
    ] = None,
    per: Annotated[
        str, typer.Option(metavar="train|scan", help="A share of trains, or of whole scans.")
    ] = "train",
    confidence: Annotated[float, typer.Option(help="Confidence of the upper bound.")] = 0.95,
    latency_log: Annotated[
        Path | None, typer.Option(help="Measured latencies: one column, or latency_ms in a CSV.")
    ] = None,
    latency_column: Annotated[
        str | None, typer.Option(help="The log's own name for that column, such as reg_time_us.")
    ] = None,
    arm: Annotated[str | None, typer.Option(help="Size this arm of the scenario.")] = None,
    points: Annotated[int, typer.Option(help="Other lead times to simulate for the plots.")] = 9,
    surrogate: Surrogate = True,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugins: options.Plugin = None,
) -> None:
    """Find the lead time that leaves the least motion, and what keeping results on time costs."""
    _run_study("size", **locals())


def optimise(
    scenario: options.Scenario,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUES",
            help="A,B,C or LOW..HIGH; repeat it for more keys. By default the navigator's "
            "placement and duration, the lead time, and the policy with its threshold and cap.",
        ),
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option("--limit", help='In quotes, such as "overhead_percent.p95<=10"; repeatable.'),
    ] = None,
    minimise: Annotated[
        str | None,
        typer.Option(
            "--minimise", "--minimize", metavar="METRIC", help="By default residual_weighted_mm."
        ),
    ] = None,
    maximise: Annotated[
        str | None, typer.Option("--maximise", "--maximize", metavar="METRIC", help="In its place.")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(help="Designs to try before refining the best; by default 96.")
    ] = None,
    confirm: Annotated[
        int | None, typer.Option(help="Fresh subjects on which the chosen design is confirmed.")
    ] = None,
    surrogate: Surrogate = True,
    arm: Annotated[str | None, typer.Option(help="Start from this arm of the scenario.")] = None,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugins: options.Plugin = None,
) -> None:
    """Find the best design within your limits, and confirm it on fresh subjects."""
    limits = limits or []
    _run_study("optimise", **locals())


def sensitivity(
    scenario: options.Scenario,
    vary: Annotated[
        list[str] | None,
        typer.Option("--vary", "--range", metavar="KEY=LOW..HIGH", help="A range of your own."),
    ] = None,
    only: Annotated[bool, typer.Option("--only", help="Vary your own ranges alone.")] = False,
    metric: Annotated[
        str, typer.Option(help="Its mean, or a percentile as in overhead_percent.p95.")
    ] = "residual_weighted_mm",
    draws: Annotated[int, typer.Option(help="Draws of all the values at once.")] = 24,
    surrogate: Surrogate = True,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugins: options.Plugin = None,
) -> None:
    """Vary every assumed value, and say whether the answer survives."""
    _run_study("sensitivity", **locals())


def profile(
    scenario: options.Scenario = "flair-7t",
    samples: Annotated[int, typer.Option(help="Navigators for each size of motion.")] = 50,
    pace: Annotated[
        str, typer.Option(help="none, or tr: one request a TR, as a scanner sends them.")
    ] = "none",
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    plugins: options.Plugin = None,
) -> None:
    """Measure a scenario's registration, and write a quick surrogate for it and a latency log."""
    from twin.api import studies as api
    from twin.report.console import progress_bar
    from twin.storage.results import default_folder

    out = out or default_folder(f"{Path(scenario).stem}-profile")
    with progress_bar("Navigators") as progress:
        found = api.profile(
            scenario,
            overrides,
            samples=samples,
            pace=pace,
            plugins=plugins or (),
            out=out,
            force=force,
            progress=progress,
        )
    show(found, as_json, out)
