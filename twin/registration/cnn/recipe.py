"""Everything that decides what a training produces."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from motion_models.settings import Settings
from twin.acquisition import navigator as navigators

Name = Literal["features", "two-branch", "subtraction", "unsupervised"]
NAMES: tuple[Name, ...] = get_args(Name)
MAX_SITTINGS = 32

_REGRESSOR = {"steps": 6000, "learning_rate": 0.003, "depth": 4, "sittings": 12}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "features": {"steps": 4000, "learning_rate": 0.01, "depth": 2, "sittings": 6},
    "two-branch": _REGRESSOR,
    "subtraction": _REGRESSOR,
    "unsupervised": _REGRESSOR,
}


class Recipe(Settings):
    """A network and its training. The defaults of each `model` are those of the shipped one."""

    model: Name
    """The architecture and its loss."""
    seed: int = Field(default=1, ge=0, lt=2**32)
    """Seeds the first weights and every navigator."""
    steps: int = Field(ge=1, le=10_000_000)
    """Steps of the optimiser."""
    learning_rate: float = Field(gt=0, le=1)
    """Adam's highest learning rate."""
    width: int = Field(default=16, ge=2, le=128)
    """Sets the filters of every convolution."""
    depth: int = Field(ge=1, le=10)
    """The number of convolutions."""
    dense: int = Field(default=128, ge=4, le=512)
    """Units in each dense layer of a regressor."""
    augment: Literal["rendered", "resampled"] = "rendered"
    """Render each pose from k-space, or resample one navigator as the thesis did."""
    anatomy: Literal["procedural", "mixed"] = "procedural"
    """`mixed` makes every third training head a variation of Colin27."""
    heads: int = Field(default=96, ge=1, le=256)
    """Training heads, before each is restyled anew for each sitting."""
    held_out_heads: int = Field(default=12, ge=1, le=100)
    """Heads for validation, and as many others for the test."""
    sittings: int = Field(ge=1, le=MAX_SITTINGS)
    """Sittings of twelve navigators that are rendered for each round of steps."""
    navigator: Annotated[navigators.NavigatorSettings, navigators.KINDS] = Field(
        default={}, validate_default=True
    )
    """The navigator that the model is made for."""
    series: tuple[Path, ...] = ()
    """4D NIfTI files to learn from, in place of rendered navigators."""

    @property
    def trial_steps(self) -> int:
        """A trial of a search is a tenth of a training."""
        return -(-self.steps // 10)

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        return _DEFAULTS.get(str(keys.get("model")), _REGRESSOR) | keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.series and self.model != "unsupervised":
            raise ValueError(
                f"{self.model} learns from true poses, and a series has none;"
                " train the model unsupervised"
            )
        if self.model != "features" and self.depth < 3:
            raise ValueError(f"{self.model} needs a depth of at least 3")
        return self
