"""A NIfTI file whose header is read at once, and whose voxels are read in parts."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from twin.anatomy.grid import Image
from twin.errors import InputError

_MM = {"mm": 1.0, "unknown": 1.0, "meter": 1e3, "micron": 1e-3}
_FOV_MM = (30, 3000)
_UNREADABLE = (OSError, EOFError, ValueError, KeyError, zlib.error, ImageFileError, HeaderDataError)


class NiftiFile:
    """`affine` takes voxel indices to RAS+ millimetres, whatever the file's unit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            if not isinstance(nib.load(path), nib.Nifti1Pair):
                raise ImageFileError("it is in another format")
            # An open file lets a compressed image be read in one pass.
            image = nib.load(path, keep_file_open=True, mmap=False)
            assert isinstance(image, nib.Nifti1Pair)
            space, self.time_unit = image.header.get_xyzt_units()
        self._image, self.header = image, image.header
        self.shape: tuple[int, ...] = image.shape
        self.affine = np.diag([_MM[space]] * 3 + [1.0]) @ image.affine
        self.voxel_mm = np.linalg.norm(self.affine[:3, :3], axis=0)

    def read(self, *index: Any) -> Image:
        """The voxels at this index, as a magnitude if they are complex."""
        with self._reading():
            data = self._image.dataobj[index]
        magnitude = np.abs(data) if np.iscomplexobj(data) else data
        return np.ascontiguousarray(magnitude, dtype=np.float32)

    def fault(self) -> str:
        """What keeps an image of three axes or more from being a head, and the mend; or nothing."""
        if self._image.get_data_dtype().kind not in "iufc":
            return "its voxels are colours, not intensities; save it as a magnitude image"
        if not self.header["sform_code"] and not self.header["qform_code"]:
            return "it has no sform or qform, so left and right are unknown; save it with one"
        fov_mm = (self.voxel_mm * self.shape[:3]).max()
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
