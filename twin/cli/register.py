"""`twin register`."""

from pathlib import Path
from typing import Annotated

import typer

from twin.cli.options import Force, OutFile, Plugin, Set

_FAILURES_SHOWN = 10


def register(
    series: Annotated[
        Path, typer.Argument(metavar="SERIES.nii", help="A 4D image, such as a NIfTI file.")
    ],
    method: Annotated[str, typer.Option(help="A registration that reads images.")] = "iterative",
    interval_s: Annotated[
        float | None, typer.Option(help="Seconds between volumes; by default the header's.")
    ] = None,
    overrides: Set = None,
    plugins: Plugin = None,
    out: OutFile = None,
    force: Force = False,
) -> None:
    """Register each volume of a series against the first, in the file's world coordinates."""
    import numpy as np

    from motion_models.poses import identity
    from motion_models.scores import score
    from twin.anatomy.image_file import files_of
    from twin.errors import InputError, RunError
    from twin.registration.series import SeriesFile, register_series, results_table
    from twin.report.console import print_table, progress_bar, say, warn
    from twin.scenario.sections import registration_from
    from twin.storage import results

    if interval_s is not None and not 1e-3 <= interval_s <= 1e6:
        raise InputError(f"--interval-s is {interval_s:g}; give seconds, from 0.001 to 1000000")
    settings = registration_from(method, overrides or [], plugins or [])
    file = SeriesFile(series)
    interval_s = interval_s or file.interval_s()
    if out:
        inputs = [*files_of(series), *(plugins or ()), *settings.input_files()]
        results.check_file(out, force, inputs)
    with progress_bar("Registering") as progress:
        found = register_series(file, settings, progress)

    failures = [f"volume {n}: {one.failure}" for n, one in enumerate(found) if one.pose is None]
    moves_mm = [score(identity(), one.pose) for one in found[1:] if one.pose is not None]
    if not moves_mm:
        raise RunError(f"{series}: no volume could be registered to volume 0 ({failures[0]})")
    warn((f"No pose for {failure}" for failure in failures[:_FAILURES_SHOWN]), stderr=True)
    table = results_table(found, interval_s)
    if out:
        with results.new_file(out, force) as draft:
            results.write_csv(table, draft)
    print_table(
        [
            ("Volumes", f"{len(found)}, {interval_s:g} s apart"),
            ("Failed", len(failures)),
            ("Median distance from the first", f"{np.median(moves_mm):.3f} mm"),
            ("Largest distance from the first", f"{max(moves_mm):.3f} mm"),
            ("Median latency", f"{table['latency_ms'].median():.1f} ms"),
        ],
        title=f"{series.name}, {settings.kind}",
    )
    say(f"Wrote {out}" if out else "Add --out FILE.csv to save the poses.")
