"""What a file of weights says of itself."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from twin.registration.cnn.geometry import Contrast, Geometry, Upright
from twin.registration.cnn.recipe import FEATURE_GRIDS, SIDES, Recipe, features_take

MAX_SIDE = SIDES[1]
_OFF_CENTRE_MM = 25.0

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class Card(BaseModel):
    """A model's recipe, the navigators that it is made for, and its error on held-out heads."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    format: Literal[1] = 1
    recipe: Recipe
    command: str = ""
    matrix: tuple[Side, Side, Side]
    voxel_mm: tuple[float, float, float]
    contrast: Contrast
    centre_mm: tuple[float, float, float]
    """Where on the grid the held-out heads lie."""
    test: dict[str, float] = Field(default_factory=dict)

    @property
    def geometry(self) -> Geometry:
        """The grid that it was trained for."""
        return Geometry(self.matrix, self.voxel_mm)

    def refusal(self, reference: Upright) -> str:
        """Why the model cannot take this reference, as the end of a sentence, or nothing."""
        given = reference.geometry
        if self.recipe.model == "features":
            taken = features_take(given.matrix, given.voxel_mm)
            return "" if taken else f"takes {FEATURE_GRIDS}, not {given}"
        if not self.geometry.matches(given):
            return f"was made for {self.geometry}, not {given}"
        if reference.contrast() != self.contrast:
            return (
                f"was made for {self.contrast} navigators, and this one looks like"
                f" {reference.contrast()}"
            )
        # Along z the slab cuts the head off, so the centre says little of where it is.
        off_mm = math.dist(reference.centre_mm()[:2], self.centre_mm[:2])
        if off_mm > _OFF_CENTRE_MM:
            return f"was made for heads in the middle of the FOV, not {off_mm:.0f} mm from there"
        return ""
