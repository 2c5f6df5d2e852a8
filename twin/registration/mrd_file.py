"""A series of volumes in an MRD file, as 3D images or as stacks of 2D ones.

It is read with h5py, since `ismrmrd` 1.14 opens a file only for writing, and reads any size.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from motion_models.poses import Floats
from twin.acquisition import mrd
from twin.acquisition.mrd import Attributes, MrdError, ismrmrd
from twin.acquisition.navigator import Volume
from twin.anatomy.image_file import fault_of_size
from twin.errors import InputError, option

MAX_IMAGES = 500_000

_MAGNITUDES = 0, ismrmrd.IMTYPE_MAGNITUDE, ismrmrd.IMTYPE_REAL, ismrmrd.IMTYPE_COMPLEX
"""The types of image that show a head. 0 is a type that was not stated."""
_UNEVEN = 0.02
"""A slice may lie this share of the slices' spacing from its place."""
_DIRECTIONS = ["read_dir", "phase_dir", "slice_dir"]


class MrdSeries:
    """The magnitudes of the first contrast and set, in the file's one series of them."""

    shape: tuple[int, ...]

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._opened() as file:
            self._group, self._heads, kept = _only_series(file)
            _, self._channels, *sides = file[self._group]["data"].shape
            self._volumes = list(kept[:, None]) if sides[0] > 1 else _stacks(self._heads, kept)
            self.shape = (sides[2], sides[1], sides[0] * len(self._volumes[0]), len(self._volumes))

    def fault(self) -> str:
        """What keeps the volumes from being a head, and the fix; or nothing."""
        if self._channels != 1:
            return f"its images have {self._channels} channels; combine them into one"
        with self._opened() as file:
            voxel_mm = np.linalg.norm(self._affine(file, 0)[:3, :3], axis=0)
        return fault_of_size(voxel_mm * self.shape[:3])

    def volume(self, index: int) -> Volume:
        """One volume, in the scanner's frame."""
        with self._opened() as file:
            data = file[self._group]["data"]
            voxels = np.concatenate([data[row, 0] for row in self._volumes[index]])
            return Volume(mrd.magnitudes(voxels), self._affine(file, index))

    def times_s(self) -> Floats:
        """Each volume's time since the first. Time stamps count only where their unit is known."""
        with self._opened() as file:
            if mrd.TIME in self._attributes(file, 0):
                stated = (self._attributes(file, n) for n in range(len(self._volumes)))
                times_s = np.ravel([mrd.numbers_in(each, mrd.TIME, 1) for each in stated])
            else:
                stamps = self._heads["acquisition_time_stamp"][np.array(self._volumes)].min(axis=1)
                times_s = stamps * (mrd.TICK_S if _is_siemens(file[self._group]) else np.nan)
        if not (np.isfinite(times_s).all() and (np.diff(times_s) > 0).all()):
            raise InputError(
                "its time stamps do not rise, or their unit is not known; give the time between "
                f"volumes with {option('interval_s')}"
            )
        return np.asarray(times_s - times_s[0])

    def warnings(self) -> list[str]:
        """Says if the twin saved these navigators from a FOV that followed the head."""
        with self._opened() as file:
            for index in range(len(self._volumes)):
                if f"{mrd.FOV}Rotation" not in (attributes := self._attributes(file, index)):
                    break
                if not np.allclose(mrd.pose_in(attributes, mrd.FOV), np.eye(4)):
                    return [
                        "The FOV followed the head in this scan, so these poses are what was left "
                        "in each navigator. For the head's motion, save them under policy: none."
                    ]
        return []

    def _attributes(self, file: h5py.File, index: int) -> Attributes:
        return mrd.attributes_from(file[self._group]["attributes"][self._volumes[index][0]])

    def _affine(self, file: h5py.File, index: int) -> Floats:
        heads = self._heads[self._volumes[index]]
        first = ismrmrd.ImageHeader.from_buffer_copy(heads[0])
        if tuple(first.matrix_size)[::-1] != file[self._group]["data"].shape[2:]:
            raise MrdError("its matrix_size is not that of its voxels; save it again")
        affine = mrd.affine_of(first, self._attributes(file, index))
        if len(heads) > 1:
            steps_mm = np.diff(heads["position"].astype(float), axis=0) @ mrd.LPS[:3, :3]
            affine[:3, 2] = step_mm = steps_mm.mean(axis=0)
            is_even = np.abs(steps_mm - step_mm).max() < _UNEVEN * np.linalg.norm(step_mm)
            if not is_even or any(np.ptp(heads[key], axis=0).max() > 1e-3 for key in _DIRECTIONS):
                raise MrdError(
                    f"the slices of volume {index} are not parallel and evenly spaced; save each "
                    "volume as one 3D image"
                )
        return affine

    @contextmanager
    def _opened(self) -> Iterator[h5py.File]:
        try:
            with h5py.File(self._path, "r") as file:
                yield file
        except InputError:
            raise
        except MrdError as error:
            raise InputError(str(error)) from error
        except (OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"not a whole MRD file in HDF5 ({cause}); convert or copy it again"
            ) from error


def _only_series(file: h5py.File) -> tuple[str, NDArray[Any], NDArray[np.intp]]:
    """The group that holds magnitudes, its images' headers, and the rows that are to be read."""
    names: list[str] = []
    file.visit(names.append)
    found = []
    for name in (name.removesuffix("/header") for name in names if name.endswith("/header")):
        stored = file[name]["header"]
        if stored.size > MAX_IMAGES:
            raise MrdError(
                f"it has {stored.size:,} images, and the limit is {MAX_IMAGES:,}; split it"
            )
        heads = stored.astype(ismrmrd.hdf5.image_header_dtype)[:]
        kept = np.flatnonzero(np.isin(heads["image_type"], _MAGNITUDES))
        if kept.size:
            for counter in "contrast", "set":
                kept = kept[heads[counter][kept] == heads[counter][kept].min()]
            found.append((name, heads, kept))
        if len(found) > 1:
            raise MrdError(
                f"it has several series of images, such as '{found[0][0]}' and '{name}'; copy one "
                "to a file of its own, as h5copy -p does"
            )
    if not found:
        raise MrdError("it holds no magnitude images; if it is raw data, reconstruct it first")
    return found[0]


def _stacks(heads: NDArray[Any], kept: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Each volume's slices, in the order of their places.

    A volume is a repetition. Where those are not counted, it is each return to a slice's place.
    """
    places_mm = heads["position"][kept] @ heads["slice_dir"][kept[0]]
    numbers = heads["repetition"][kept].astype(np.intp)
    if not np.ptp(numbers):
        visits: Counter[float] = Counter()
        for n, place_mm in enumerate(places_mm.round(2).tolist()):
            numbers[n] = visits[place_mm]
            visits[place_mm] += 1
    counts = np.unique(numbers, return_counts=True)[1]
    if np.ptp(counts):
        raise MrdError(
            f"its volumes have from {counts.min()} to {counts.max()} slices; remove those that "
            "are not whole"
        )
    return list(kept[np.lexsort((places_mm, numbers))].reshape(len(counts), -1))


def _is_siemens(series: h5py.Group) -> bool:
    xml = series.parent["xml"][0] if "xml" in series.parent else b""
    return bool(re.search(rb"<systemVendor>\s*siemens", xml, re.IGNORECASE))
