"""Registering every volume of a series against the first."""

import gc
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from motion_models.poses import Floats, identity
from motion_models.readers.twin import trace_table
from motion_models.trace import Trace
from twin.acquisition.navigator import Volume
from twin.anatomy.image_file import ImageFile, naming
from twin.errors import InputError, option
from twin.registration.interface import Result
from twin.registration.iterative.method import fault_of_volume
from twin.registration.settings import RegistrationSettings, image_registration

if TYPE_CHECKING:
    import pandas as pd

MAX_VOXELS = 20_000_000
MAX_SIDE = 1024
MAX_VOLUMES = 20_000

_SECONDS = {"sec": 1.0, "unknown": 1.0, "msec": 1e-3, "usec": 1e-6}
_INTERVAL_S = (1e-3, 100)
_MRD_SUFFIXES = (".h5", ".hdf5", ".mrd")
_TO_ORIENT = "convert it to NIfTI from the scanner's own files"


class StoredSeries(Protocol):
    """The volumes of a file in one format. Its errors do not name the file."""

    shape: tuple[int, ...]
    """Three axes of space, and then the volumes."""

    def fault(self) -> str:
        """What keeps the volumes from being a head, and the fix; or nothing."""
        ...

    def volume(self, index: int) -> Volume:
        """One volume, with the file's world coordinates as its frame."""
        ...

    def times_s(self) -> Floats:
        """Each volume's time since the first."""
        ...

    def warnings(self) -> list[str]:
        """What must be known before its poses are taken for a head's motion."""
        ...


class ImageSeries:
    """A 4D image in a format that nibabel reads."""

    def __init__(self, path: Path) -> None:
        self._file = ImageFile(path)
        self.shape = self._file.shape

    def fault(self) -> str:
        return self._file.fault(_TO_ORIENT)

    def volume(self, index: int) -> Volume:
        return Volume(self._file.read(index), self._file.affine)

    def times_s(self) -> Floats:
        """The times by the header's interval. With no unit, that is in seconds."""
        if self._file.interval is None:
            raise InputError(
                f"this format does not state the time between volumes; give it with "
                f"{option('interval_s')}"
            )
        step, unit = self._file.interval
        interval_s = step * _SECONDS.get(unit, math.nan)
        if not _INTERVAL_S[0] <= interval_s <= _INTERVAL_S[1]:
            raise InputError(
                f"the header's time between volumes ({step:g}, unit '{unit}') is not plausible; "
                f"give it with {option('interval_s')}"
            )
        interval_s = float(f"{interval_s:.7g}")  # The header holds single precision.
        return interval_s * np.arange(math.prod(self.shape[3:]), dtype=np.float64)

    def warnings(self) -> list[str]:
        return []


class SeriesFile:
    """A 4D image or an MRD file. Its headers are checked at once, and volumes read on demand."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such file; name a series, such as a .nii.gz or .h5 file")
        self.path = path
        with naming(path):
            self._file = _stored_series(path)
            if fault := self._fault_of_shape() or self._file.fault():
                raise InputError(fault)

    def __len__(self) -> int:
        return math.prod(self._file.shape[3:])

    def times_s(self, interval_s: float | None = None) -> Floats:
        """Each volume's time since the first: by this interval, or else as the file states it."""
        if interval_s:
            return interval_s * np.arange(len(self), dtype=np.float64)
        with naming(self.path):
            return self._file.times_s()

    def volume(self, index: int) -> Volume:
        """One volume, counted from 0, with the file's world coordinates as its frame."""
        with naming(self.path):
            return self._file.volume(index)

    def warnings(self) -> list[str]:
        """What must be known before its poses are taken for a head's motion."""
        with naming(self.path):
            return self._file.warnings()

    def _fault_of_shape(self) -> str:
        shape = self._file.shape
        size = " × ".join(map(str, shape))
        if min(shape) < 1 or sum(count > 1 for count in shape[3:]) != 1:
            return f"it is {size}; a series needs three axes of space and one of 2 volumes or more"
        if math.prod(shape[:3]) > MAX_VOXELS or max(shape[:3]) > MAX_SIDE:
            return (
                f"it is {size}, and a volume may have {MAX_VOXELS:,} voxels and {MAX_SIDE} along"
                " an axis; crop or downsample it"
            )
        if len(self) > MAX_VOLUMES:
            return f"it has {len(self):,} volumes, and the limit is {MAX_VOLUMES:,}; split it"
        return ""


def _stored_series(path: Path) -> StoredSeries:
    if path.suffix.lower() not in _MRD_SUFFIXES:
        return ImageSeries(path)
    from twin.registration.mrd_file import MrdSeries

    return MrdSeries(path)


def register_series(
    series: SeriesFile,
    settings: RegistrationSettings,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Result]:
    """A result for each volume. The first is no motion, and has no elapsed time."""
    registration = image_registration(settings)
    reference = series.volume(0)
    if fault := fault_of_volume(reference):
        raise InputError(f"{series.path}: volume 0, the reference, {fault}; fix or remove it")
    results = [Result(identity(), elapsed_ms=np.nan)]
    with threadpool_limits(1), registration:
        registration.prepare(reference)
        # Loading code, and collecting the garbage of that, are not the first volume's latency.
        registration.align(reference)
        gc.collect()
        for index in range(1, len(series)):
            results.append(registration.timed_align(series.volume(index)))
            progress(index + 1, len(series))
    return results


def results_table(results: list[Result], times_s: Floats) -> "pd.DataFrame":
    """The trace format plus `latency_ms`. A failed volume keeps its row, with no pose in it."""
    missing = np.full((4, 4), np.nan)
    poses = np.array([missing if result.pose is None else result.pose for result in results])
    table = trace_table(Trace(times_s, poses))
    return table.assign(latency_ms=[result.elapsed_ms for result in results]).round(6) + 0.0
