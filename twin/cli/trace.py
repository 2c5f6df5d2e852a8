"""`twin trace`: what the twin understands of a motion file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twin.cli import options

if TYPE_CHECKING:
    from motion_models.file import MotionFile


def trace(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A motion file.")],
    file_format: Annotated[
        str | None,
        typer.Option(
            "--format", help="twin, csv, fsl, fmriprep, hcp, spm, afni, itk, vnav or xpace."
        ),
    ] = None,
    interval_s: Annotated[
        float | None, typer.Option(help="Seconds between samples, for a file with no times.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=COLUMN", help="The file's name or number for a column: x_m=PosX."
        ),
    ] = None,
    turn_order: Annotated[
        str | None, typer.Option(help="With --column: order of the turns; xyz is Rz Ry Rx.")
    ] = None,
    axes: Annotated[
        str | None, typer.Option(help="For csv, vnav and xpace: where x, y and z point, as in LPS.")
    ] = None,
    centre_mm: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="Where the point that the file turns about lies."),
    ] = None,
    between_samples: Annotated[
        str | None, typer.Option(help="How the plot joins samples: linear or jerk.")
    ] = None,
    max_dropout_s: Annotated[
        float | None, typer.Option(help="The longest missing time that is bridged.")
    ] = None,
    check_plausible: Annotated[
        bool, typer.Option(help="Refuse numbers that suggest a wrong format or unit.")
    ] = True,
    out: Annotated[
        Path | None, typer.Option(help="Write the trace in the twin's format, and a PNG beside it.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Write the plot here: PNG, SVG or PDF.")] = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Print and plot what is understood of a motion file, or convert it."""
    from contextlib import ExitStack

    from motion_models.readers.twin import trace_table
    from twin import results
    from twin.report.trace import print_trace, summarise_trace

    motion = _settings(
        path=file,
        format=file_format,
        interval_s=interval_s,
        columns=_columns(column) if column else None,
        turn_order=turn_order,
        axes=axes and axes.upper(),
        centre_mm=centre_mm,
        between_samples=between_samples,
        max_dropout_s=max_dropout_s,
        check_plausible=check_plausible,
    )
    if out and not plot:
        plot = out.parent / f"{out.stem}.png"
    _check_outputs(list(motion.input_files()), out, plot, force)
    summary = summarise_trace(motion)
    with ExitStack() as drafts:
        if out:
            draft = drafts.enter_context(results.new_file(out, force))
            results.write_csv(trace_table(motion.read().trace), draft)
        if plot:
            from twin.report.trace_plot import plot_trace

            plot_trace(motion).savefig(drafts.enter_context(results.new_file(plot, force)))
    if as_json:
        typer.echo(results.summary_json(summary), nl=False)
    else:
        print_trace(summary, [path for path in (out, plot) if path])


def _columns(pairs: list[str]) -> dict[str, str | int]:
    from twin.errors import InputError

    columns: dict[str, str | int] = {}
    for pair in pairs:
        key, _, name = map(str.strip, pair.partition("="))
        if not name or key in columns:
            raise InputError(f"--column {pair}: give each key once, as in --column x_m=PosX")
        columns[key] = int(name) if name.isdecimal() else name
    return columns


def _settings(**keys: Any) -> "MotionFile":
    from pydantic import ValidationError

    from motion_models.file import MotionFile
    from twin.errors import InputError

    try:
        return MotionFile.model_validate({key: keys[key] for key in keys if keys[key] is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0]).replace("columns", "column") if fault["loc"] else ""
        where = f"--{key.replace('_', '-')}: " if key else ""
        raise InputError(where + fault["msg"].removeprefix("Value error, ")) from error


def _check_outputs(inputs: list[Path], out: Path | None, plot: Path | None, force: bool) -> None:
    from twin.errors import InputError
    from twin.results import check_file

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot}: end the name in .png, .svg or .pdf")
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"--out {out}: end the name in .csv")
    for path in filter(None, (out, plot)):
        if path.exists() and any(read.exists() and path.samefile(read) for read in inputs):
            raise InputError(f"{path} is the file being read; name a new one")
        check_file(path, force)
