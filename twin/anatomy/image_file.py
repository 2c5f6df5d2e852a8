"""An image in any format that nibabel reads: its header at once, and its voxels in parts.

nibabel makes up an orientation for a file that has none, and reads headers of any length. Each
format's adapter below does neither.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.brikhead import AFNIImage, AFNIImageError
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError, MGHHeader, header_dtype
from nibabel.minc1 import MincError
from nibabel.openers import ImageOpener
from nibabel.orientations import axcodes2ornt
from nibabel.parrec import PSL_TO_RAS, PARRECError, PARRECImage
from nibabel.spatialimages import HeaderDataError
from nibabel.tripwire import TripWireError
from nibabel.wrapstruct import WrapStructError
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from motion_models.poses import Floats
from motion_models.readers.image import MM_IN_NIFTI_UNIT
from twin.anatomy.grid import Image
from twin.errors import InputError

MAX_HEADER_MB = 64
MAX_MINC1_MB = 600

_FOV_MM = (30, 3000)
_FORMATS = "NIfTI, MGH, Analyze, MINC, PAR/REC or AFNI"
_UNREADABLE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, zlib.error),
    *(ImageFileError, HeaderDataError, WrapStructError, TripWireError, MatReadError),
    *(MGHError, MincError, PARRECError, AFNIImageError),
)

Files = Mapping[str, Any]
"""nibabel's file map: the holder of "image", and of "header" or "mat" if the format has them."""


@dataclass(frozen=True)
class _Stored:
    """What an adapter finds. Without `is_oriented`, only the affine's voxel sizes count."""

    voxels: Any
    dtype: np.dtype[Any]
    affine: Floats
    is_oriented: bool = True
    space_axes: tuple[int, ...] = (0, 1, 2)
    interval: tuple[float, str] | None = None


class ImageFile:
    """`shape` has the axes of space first, and `affine` takes their indices to RAS+ millimetres.

    `orientation`, such as "LAS", says where those axes point if the file itself does not.
    """

    def __init__(self, path: Path, orientation: str | None = None) -> None:
        with _reading():
            if (kind := _kind_of(path)) is None:
                raise ImageFileError(f"it is not {_FORMATS}, or its header is missing")
            self._stored = stored = _ADAPTERS[kind](kind, kind.filespec_to_file_map(path))
        lengths = [int(length) for length in stored.voxels.shape]
        space = [axis for axis in stored.space_axes if axis < len(lengths)]
        self._axes = space + [axis for axis in range(len(lengths)) if axis not in space]
        self.shape = tuple(lengths[axis] for axis in self._axes)
        self.voxel_mm = np.linalg.norm(stored.affine[:3, :3], axis=0)
        self.affine, self.is_oriented = stored.affine, stored.is_oriented
        self.interval = stored.interval
        """The time between volumes and its unit, if the format states them."""
        if orientation and stored.is_oriented:
            raise InputError("it states its own orientation; leave head.orientation out")
        if orientation:
            towards, signs = axcodes2ornt(orientation).T
            steps_mm = np.eye(3)[:, towards.astype(int)] * signs * self.voxel_mm
            self.affine, self.is_oriented = nib.affines.from_matvec(steps_mm), True

    def read(self, volume: int = 0, slices: slice = slice(None)) -> Image:
        """One volume's slices along the third axis, as a magnitude if they are complex."""
        which = map(int, np.unravel_index(volume, self.shape[3:]))
        index = dict(zip(self._axes, (slice(None), slice(None), slices, *which), strict=True))
        with _reading():
            data = self._stored.voxels[tuple(index[axis] for axis in sorted(index))]
        magnitude = np.abs(data) if np.iscomplexobj(data) else data
        return np.ascontiguousarray(magnitude, dtype=np.float32)

    def fault(self, to_orient: str) -> str:
        """What keeps an image of three axes or more from being a head, and the fix; or nothing."""
        if self._stored.dtype.kind not in "iufc":
            return "its voxels are colours, not intensities; save it as a magnitude image"
        if not self.is_oriented:
            return f"it does not state its orientation, so left and right are unknown; {to_orient}"
        return fault_of_size(self.voxel_mm * self.shape[:3])


def fault_of_size(size_mm: Floats) -> str:
    """Why an image of these lengths is no head, and the fix; or nothing."""
    if _FOV_MM[0] <= size_mm.max() <= _FOV_MM[1]:
        return ""
    return f"it is {size_mm.max():g} mm across, which is no head; fix its voxel size or unit"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put this file's path before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _UNREADABLE as error:
        cause = " ".join(str(error).split())
        raise InputError(f"not a whole image ({cause}); convert or copy it again") from error


def files_of(path: Path) -> list[Path]:
    """This file, and the others that its format keeps the image in."""
    kind = _kind_of(path)
    holders = kind.filespec_to_file_map(path).values() if kind else ()
    others = (path.with_name(Path(holder.filename).name) for holder in holders)
    return [path, *(other for other in others if other != path and other.is_file())]


def _kind_of(path: Path) -> Any:
    return next((kind for kind in _ADAPTERS if kind.path_maybe_image(path)[0]), None)


def _start(holder: Any, length: int) -> bytes:
    with ImageOpener(holder.filename) as file:
        return bytes(file.read(length))


def _check_length(holder: Any, limit_mb: int = MAX_HEADER_MB) -> None:
    """For a file that nibabel reads whole. A compressed one counts as it is when unpacked."""
    with ImageOpener(holder.filename) as file:
        file.seek(limit_mb * 10**6)
        if file.read(1):
            name = Path(holder.filename).name
            raise InputError(f"{name} is longer than the limit, {limit_mb} MB; convert it to NIfTI")


def _voxels(files: Files, header: Any) -> ArrayProxy:
    if header.get_data_offset() > MAX_HEADER_MB * 10**6:
        raise InputError(
            f"its header is longer than the limit, {MAX_HEADER_MB} MB; save the image without its "
            "header extensions"
        )
    # An open file lets a compressed image be read in one pass.
    return ArrayProxy(files["image"].filename, header, keep_file_open=True, mmap=False)


def _fixed_header(kind: Any, files: Files) -> Any:
    holder = files.get("header", files["image"])
    return kind.header_class(_start(holder, kind.header_class.sizeof_hdr))


def _nifti(kind: Any, files: Files) -> _Stored:
    """Header extensions are never read."""
    header = _fixed_header(kind, files)
    space, time = header.get_xyzt_units()
    return _Stored(
        _voxels(files, header),
        header.get_data_dtype(),
        np.diag([MM_IN_NIFTI_UNIT.get(space, 1.0)] * 3 + [1.0]) @ header.get_best_affine(),
        bool(header["sform_code"] or header["qform_code"]),
        interval=(float(header["pixdim"][4]), time),
    )


def _analyze(kind: Any, files: Files) -> _Stored:
    """Only SPM's variable `mat` tells left from right; its `M` depends on a site's defaults."""
    header = _fixed_header(kind, files)
    affine, is_oriented = np.diag([*header["pixdim"][1:4], 1.0]), False
    if Path(files["mat"].filename).is_file():
        _check_length(files["mat"])
        with ImageOpener(files["mat"].filename) as file:
            mat = loadmat(file.fobj, variable_names=["mat"]).get("mat")
        if mat is not None:  # MATLAB counts voxels from 1.
            from_zero = nib.affines.from_matvec(np.eye(3), np.ones(3))
            affine, is_oriented = np.atleast_3d(mat)[:, :, 0] @ from_zero, True
    return _Stored(_voxels(files, header), header.get_data_dtype(), affine, is_oriented)


def _mgh(kind: Any, files: Files) -> _Stored:
    """The footer, which lies behind all the voxels, is not needed."""
    block = _start(files["image"], header_dtype.itemsize)
    fields, header = np.frombuffer(block, header_dtype)[0], MGHHeader(block)
    is_oriented = fields["goodRASFlag"] > 0
    affine = header.get_affine() if is_oriented else np.diag([*fields["delta"], 1])
    return _Stored(
        _voxels(files, header), header.get_data_dtype(), affine.astype(float), bool(is_oriented)
    )


def _minc(kind: Any, files: Files) -> _Stored:
    """A MINC file. Its axes are named, and time usually comes first."""
    if kind is nib.Minc1Image:
        _check_length(files["image"], MAX_MINC1_MB)
    image = kind.from_file_map(files)
    names = image.dataobj.minc_file._dim_names
    space = tuple(axis for axis, name in enumerate(names) if name.endswith("space"))
    return _Stored(image.dataobj, image.get_data_dtype(), image.affine, space_axes=space)


def _parrec(kind: Any, files: Files) -> _Stored:
    """nibabel's affine comes from the stack's angles, which the slices' centres may contradict."""
    _check_length(files["header"])
    with ImageOpener(files["header"].filename, "rt") as text:
        header = kind.header_class.from_fileobj(text, strict_sort=True)
    voxels = kind.ImageArrayProxy(files["image"].filename, header)
    affine, slices = header.get_affine(), header.get_sorted_slice_indices()[: voxels.shape[2]]
    first, last = header.image_defs["image offcentre"][slices[[0, -1]]]
    across, normal = PSL_TO_RAS[:3, :3] @ (last - first), affine[:3, 2]
    agrees = across @ normal >= 0.99 * np.linalg.norm(across) * np.linalg.norm(normal)
    return _Stored(voxels, header.get_data_dtype(), affine, bool(agrees))


def _afni(kind: Any, files: Files) -> _Stored:
    _check_length(files["header"])
    image = kind.from_file_map(files, mmap=False, keep_file_open=True)
    return _Stored(image.dataobj, image.get_data_dtype(), image.affine)


# In the order in which they are tried: a NIfTI pair is also a valid Analyze image.
_ADAPTERS: dict[Any, Any] = {
    **dict.fromkeys((nib.Nifti1Pair, nib.Nifti1Image, nib.Nifti2Pair, nib.Nifti2Image), _nifti),
    **dict.fromkeys((nib.Spm2AnalyzeImage, nib.Spm99AnalyzeImage), _analyze),
    **dict.fromkeys((nib.Minc1Image, nib.Minc2Image), _minc),
    nib.MGHImage: _mgh,
    PARRECImage: _parrec,
    AFNIImage: _afni,
}
