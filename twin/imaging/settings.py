"""The `image` section."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from motion_models.settings import Settings, plausible
from twin.anatomy.field import SUBJECT, B0Override, as_override

MAX_COILS = 32
MAX_LESIONS = 1000


class ImageSettings(Settings):
    """The image that the scan would give, scored against that of a still head."""

    resolution_mm: Annotated[float, Field(ge=0.1, le=10)] | Literal["native"] = "native"
    """The protocol's own voxels, or only the centre of k-space up to this voxel size."""
    slab_mm: float | None = Field(default=9, ge=5, le=1000)
    """A study scores slabs this wide across the readout, or with null the whole image."""
    retrospective: bool = False
    """Correct the lines with the tracker's estimates; 2D slices only within their plane."""
    iterations: int | None = Field(default=None, ge=1, le=100)
    """The most steps of the retrospective reconstruction; by default 6 × √acceleration."""
    coils: int | None = Field(default=None, ge=1, le=MAX_COILS, json_schema_extra=plausible(8, 32))
    """Receive coils; by default one, or 16 for an undersampled protocol."""
    snr: float = Field(default=20, gt=0, le=1e4, json_schema_extra=plausible(10, 40))
    """Mean signal in the head over noise, in one average at the protocol's own resolution."""
    lesions: int = Field(default=300, ge=0, le=MAX_LESIONS, json_schema_extra=plausible(150, 400))
    """Faint white-matter lesions to plant, 2 to 4 mm across; a few give an unsteady d'."""
    b0: B0Override = SUBJECT
    """The field that it sees: the subject's, `none`, or keys of `b0` that differ for it."""
    t2_star_decay: bool = True
    """Whether gradient echoes decay with T2*."""
    raw: bool = False
    """Also write the k-space as ISMRMRD, in `raw.h5`."""

    _own_b0 = field_validator("b0", mode="before")(as_override)

    @field_validator("resolution_mm", mode="before")
    @classmethod
    def _name_both_forms(cls, value: Any) -> Any:
        if isinstance(value, str) and value != "native":
            raise ValueError(f"must be a number such as 1.5, or native, not {value!r:.40}")
        return value

    def assumptions(self) -> list[str]:
        coarse = f"The image keeps k-space only to voxels of {self.resolution_mm} mm. "
        return [
            coarse
            * (self.resolution_mm != "native")
            + "The image's proton densities, lesions, coils and SNR are assumed. "
            "It has no flow, chemical shift or static off-resonance, and only its SNR and "
            "lesion detectability count noise. Only 2D slices have spin history, and their "
            "profiles are rectangular."
        ]
