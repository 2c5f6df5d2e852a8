"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Scenario = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A YAML file, or a name from `twin list`.")
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key by its dotted path."),
]
Plugin = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="Run this file and use the kinds it defines."),
]
OutFolder = Annotated[
    Path | None,
    typer.Option("--out", help="Folder for the results; by default a new one under results/."),
]
OutFile = Annotated[Path | None, typer.Option("--out", help="File to write.")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier results at --out.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
