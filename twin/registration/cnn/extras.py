"""The optional libraries behind `twin train --search` and `--export`."""

from importlib.util import find_spec
from typing import Literal

from twin.errors import InputError

_NEEDS = {
    "--search": ("train", ["optuna"]),
    "--export": ("onnx", ["onnx", "onnxscript", "onnxruntime"]),
}


def require(option: Literal["--search", "--export"]) -> None:
    """Refuse an option whose extra is not installed. Call it before the work, to fail early."""
    extra, modules = _NEEDS[option]
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{option} needs {', '.join(missing)}; in a clone of pmc-twin, run"
            f' pip install ".[{extra}]"'
        )
