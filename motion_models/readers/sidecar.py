"""The time between volumes, from the BIDS sidecar in a motion file's folder."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path

from motion_models.motion import MotionError
from motion_models.readers.text import cached_by_file, read_lines, refusal

MAX_INTERVAL_S = 60


def find_sidecar(path: Path) -> tuple[Path, float] | None:
    """The first sidecar of this run that has `RepetitionTime`, and that time in seconds."""
    for sidecar in _candidates(path):
        if sidecar.is_file() and (interval_s := _repetition_time_s(sidecar)):
            return sidecar, interval_s
    return None


def _candidates(path: Path) -> Iterator[Path]:
    yield path.parent / f"{path.stem}.json"
    # fMRIPrep keeps the time in the sidecar of the images, not in that of the confounds.
    run = (
        path.stem.partition("_desc-")[0] if "_desc-" in path.stem else path.stem.rpartition("_")[0]
    )
    yield path.parent / f"{run}_bold.json"
    yield path.parent / f"{run}_desc-preproc_bold.json"
    yield from sorted(path.parent.glob(f"{glob.escape(run)}_space-*_bold.json"))


@cached_by_file
def _repetition_time_s(sidecar: Path) -> float | None:
    try:
        keys = json.loads("".join(read_lines(sidecar)))
    except json.JSONDecodeError as error:
        cause = f"not JSON ({error.msg}); mend it, or set interval_s"
        raise refusal(sidecar, error.lineno, cause) from error
    except RecursionError as error:
        raise MotionError(f"{sidecar} is nested too deeply; set interval_s") from error
    if not isinstance(keys, dict) or "RepetitionTime" not in keys:
        return None
    value = keys["RepetitionTime"]
    if type(value) not in (int, float) or not 0 < value <= MAX_INTERVAL_S:
        raise MotionError(
            f"{sidecar}: RepetitionTime must be a number of seconds, up to {MAX_INTERVAL_S}; "
            "mend it, or set interval_s"
        )
    return float(value)
