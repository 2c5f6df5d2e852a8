"""The keys that an image adds to a scan's metrics."""

from typing import TypedDict


class ImageScores(TypedDict, total=False):
    """A score is None where the image has no air, lesion, CSF, brain or noise for it."""

    image_ssim: float
    """The mean SSIM, in windows 7 voxels wide; 1 for a perfect image."""
    image_edge_strength: float
    """The gradient across the reference's steepest tenth of voxels, over the reference's."""
    image_nrmse: float
    """The RMS difference from the reference, over the reference's RMS."""
    image_nrmse_by_echo: list[float]
    """The NRMSE of each TE's image by itself."""
    image_t1_error_ms: float | None
    """Only for a uniform image: the RMS difference of the T1 maps, in white and grey matter."""
    image_ghost_level: float | None
    """The mean difference in the air, 6 mm or more from the head, over the head's mean signal."""
    image_lesion_contrast: float | None
    """The signal at the lesions' centres over that of the white matter around them, less 1."""
    image_still_lesion_contrast: float | None
    """The lesions' contrast in a still head."""
    image_lesion_detectability: float | None
    """The d' of a model observer that looks for the lesions."""
    image_still_lesion_detectability: float | None
    """The observer's d' in a still head."""
    image_csf_signal: float | None
    """The signal in pure CSF over that in white matter, ghosts included."""
    image_still_csf_signal: float | None
    """The signal of CSF over that of white matter in a still head."""
    image_snr: float | None
    """The mean signal in the head over the noise, after the reconstruction."""
    uncorrected_image_ssim: float
    """Only in a run: the SSIM of the same subject with no tracker, scored as a study would."""
    image_resolution_mm: float
    """Only for an image that is coarser than its protocol: its resolution."""
