"""Tissue fractions from a T1-weighted head and its brain mask.

A voxel between two pure intensities is taken as a mixture of those two tissues. The image must be
free of coil shading.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_multiotsu

from motion_models.poses import Floats
from twin.anatomy.grid import Image
from twin.anatomy.outline import neck_fade

_CSF_LAYER_MM = 2.5
_LINING_MM = 2.0


def tissue_fractions(t1: Image, brain: NDArray[np.bool_], voxel_mm: Floats) -> dict[str, Image]:
    """Each tissue's share of each voxel, for arrays in RAS order."""
    csf, grey, white = _pure_intensities(t1[brain])
    outside_mm = ndimage.distance_transform_edt(~brain, sampling=voxel_mm)
    cranium = _ramp(
        ndimage.gaussian_filter(outside_mm, 1.0 / voxel_mm), _CSF_LAYER_MM + 1, _CSF_LAYER_MM - 1
    )

    # A pure tissue varies a little in intensity, so each keeps a plateau.
    solid = _ramp(t1, csf + 0.1 * (grey - csf), grey - 0.1 * (grey - csf))
    myelin = _ramp(t1, grey + 0.15 * (white - grey), white - 0.15 * (white - grey))
    myelin *= _ramp(outside_mm, 2.0, 0.0)
    # Where white matter meets a ventricle, their mixture is as bright as grey matter.
    near = 2 * (_LINING_MM // voxel_mm).astype(int) + 1
    lining = ndimage.maximum_filter(myelin, near) > 0.9
    lining &= ndimage.minimum_filter(solid, near) < 0.05
    lining = ndimage.gaussian_filter((lining & brain).astype(np.float32), 0.7 / voxel_mm)
    solid += lining * (_ramp(t1, csf, white) - solid)
    myelin += lining * (1 - myelin)
    fluid = np.where(brain, 1 - solid, (1 - solid) * _ramp(t1, 0.3 * csf, 0.8 * csf))

    fat = _ramp(t1, grey, grey + 0.62 * white)
    soft = _ramp(t1, 0.6 * csf, 0.85 * grey)
    neck = neck_fade(t1.shape[2], voxel_mm[2])
    return {
        "fat": neck * (1 - cranium) * fat,
        "white": neck * cranium * solid * myelin,
        "grey": neck * cranium * solid * (1 - myelin),
        "csf": neck * cranium * fluid,
        "other": neck * (1 - cranium) * soft * (1 - fat),
    }


def _pure_intensities(brain: Image) -> tuple[float, float, float]:
    """CSF is nearly all mixed with cortex, so it is read from the dark tail, not from a mode."""
    dark, bright = threshold_multiotsu(brain, classes=3)
    grey = np.median(brain[(brain > dark) & (brain <= bright)])
    white = np.percentile(brain[brain > bright], 65)
    return float(max(np.percentile(brain, 1), 0.1 * grey)), float(grey), float(white)


def _ramp(values: Image | Floats, zero_at: float, one_at: float) -> Image:
    return np.clip((values - zero_at) / (one_at - zero_at), 0, 1).astype(np.float32)
