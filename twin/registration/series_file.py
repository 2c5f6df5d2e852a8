"""A 4D NIfTI file, read one volume at a time in millimetres."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from twin.acquisition.navigator import Volume
from twin.errors import InputError

MAX_VOXELS = 20_000_000
MAX_SIDE = 1024
MAX_VOLUMES = 20_000

_MM = {"mm": 1.0, "unknown": 1.0, "meter": 1e3, "micron": 1e-3}
_SECONDS = {"sec": 1.0, "unknown": 1.0, "msec": 1e-3, "usec": 1e-6}
_FOV_MM = (30, 3000)
_INTERVAL_S = (1e-3, 100)
_UNREADABLE = (OSError, EOFError, ValueError, KeyError, zlib.error, ImageFileError, HeaderDataError)


class SeriesFile:
    """The header is checked at once; voxels are read only when a volume is asked for."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such file; name a 4D NIfTI series (.nii or .nii.gz)")
        self.path = path
        with self._reading():
            if not isinstance(nib.load(path), nib.Nifti1Pair):
                raise ImageFileError("it is in another format")
            # An open file lets a compressed series be read in one pass.
            image = nib.load(path, keep_file_open=True, mmap=False)
            assert isinstance(image, nib.Nifti1Pair)
            self._image = image
            space, self._time_unit = image.header.get_xyzt_units()
        self._affine = np.diag([_MM[space]] * 3 + [1.0]) @ image.affine
        if fault := self._fault_of_shape() or self._fault_of_geometry():
            raise InputError(f"{path}: {fault}")

    def __len__(self) -> int:
        return math.prod(self._image.shape[3:])

    def interval_s(self) -> float:
        """The time between volumes, by the header. With no unit it is in seconds."""
        step = float(self._image.header["pixdim"][4])
        interval_s = step * _SECONDS.get(self._time_unit, math.nan)
        if not _INTERVAL_S[0] <= interval_s <= _INTERVAL_S[1]:
            raise InputError(
                f"{self.path}: the header's time between volumes ({step:g}, unit"
                f" '{self._time_unit}') is not plausible; give it with --interval-s"
            )
        return float(f"{interval_s:.7g}")  # The header holds single precision.

    def volume(self, index: int) -> Volume:
        """One volume, counted from 0, with the file's world coordinates as its frame."""
        with self._reading():
            data = self._image.dataobj[:, :, :, *np.unravel_index(index, self._image.shape[3:])]
        magnitude = np.abs(data) if np.iscomplexobj(data) else data
        return Volume(np.ascontiguousarray(magnitude, dtype=np.float32), self._affine)

    def _fault_of_shape(self) -> str:
        shape = self._image.shape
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
        if self._image.get_data_dtype().kind not in "iufc":
            return "its voxels are colours, not intensities; save it as a magnitude image"
        return ""

    def _fault_of_geometry(self) -> str:
        header = self._image.header
        if not header["sform_code"] and not header["qform_code"]:
            return "it has no sform or qform, so left and right are unknown; save it with one"
        fov_mm = (np.linalg.norm(self._affine[:3, :3], axis=0) * self._image.shape[:3]).max()
        if not _FOV_MM[0] <= fov_mm <= _FOV_MM[1]:
            return f"it is {fov_mm:g} mm across, which is no head; mend its voxel size or unit"
        return ""

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"{self.path}: not a whole NIfTI image ({cause}); convert or copy it again"
            ) from error
