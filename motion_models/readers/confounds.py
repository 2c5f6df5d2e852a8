"""Tables of confounds with the columns `trans_x` … `rot_z`, in mm and radians.

fMRIPrep and the ABCD pipeline put MCFLIRT's parameters under those names. MRIQC puts 3dvolreg's
there: dL, dP, dS, pitch, yaw and roll.
"""

from dataclasses import replace

from motion_models.motion import MotionError
from motion_models.readers import afni, fsl
from motion_models.readers.realignment import Parameters, named_parameters
from motion_models.readers.samples import Request, Samples

_ONLY_MRIQC = ("aqi", "aor")


def read_fmriprep(request: Request) -> Samples:
    """The file's samples. A table with columns that only MRIQC writes is read as MRIQC's."""
    found = named_parameters(request)
    if not any(map(found.table.has, _ONLY_MRIQC)):
        return fsl.samples_of(found, request)
    if request.axes:
        raise MotionError(f"{request.path} is MRIQC's, which has its own axes; leave axes out")
    return _as_mriqc(found, request)


def read_mriqc(request: Request) -> Samples:
    """The samples of MRIQC's `_timeseries.tsv`."""
    return _as_mriqc(named_parameters(request), request)


def _as_mriqc(found: Parameters, request: Request) -> Samples:
    lines = found.table.lines
    samples = afni.samples_of(found.rotations_rad, found.translations_mm, lines, request)
    return replace(samples, read_as="mriqc")
