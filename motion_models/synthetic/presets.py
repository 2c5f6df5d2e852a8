"""Kinds of motion that are made of parts: a user's own, and the presets."""

from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import BeforeValidator, Field

from motion_models.motion import Motion, MotionSettings
from motion_models.poses import Floats
from motion_models.settings import unknown
from motion_models.synthetic.fidgets import Jerks, Swallows, Wander
from motion_models.synthetic.moves import NO_MOVES, SummedMotion
from motion_models.synthetic.parts import (
    Breathing,
    Drift,
    Nodding,
    Part,
    PoissonSteps,
    Seconds,
    Shaking,
    Step,
    Tremor,
)
from motion_models.synthetic.populations import ADULTS, CHILDREN, OLDER_ADULTS, Population

_AnyPart = (
    Drift | Breathing | Wander | Swallows | Jerks | Tremor | Nodding | Shaking | PoissonSteps | Step
)
PARTS: dict[str, type[Part]] = {
    part.model_fields["kind"].default: part for part in get_args(_AnyPart)
}


def _parse_part(value: Any) -> Part:
    if isinstance(value, Part):
        return value
    keys = {"kind": value} if isinstance(value, str) else value
    if not isinstance(keys, dict) or "kind" not in keys:
        raise ValueError(f"a part needs a kind; choose from: {', '.join(PARTS)}")
    if (kind := str(keys["kind"]).lower()) not in PARTS:
        raise ValueError(unknown("kind", keys["kind"], PARTS))
    return PARTS[kind].model_validate(keys | {"kind": kind})


AnyPart = Annotated[_AnyPart, BeforeValidator(_parse_part, json_schema_input_type=_AnyPart | str)]


class _FromParts(MotionSettings):
    parts: tuple[AnyPart, ...] = Field(default=(), max_length=1000)
    """Movements that are added together, and to those of a preset."""
    scale: float = Field(default=1, ge=0, le=20)
    """Multiplies every shift and turn, those of `parts` too."""

    def draw_person(self, rng: np.random.Generator) -> list[Part]:
        """The parts that the preset itself gives one subject."""
        return []

    def build(self, rng: np.random.Generator) -> Motion:
        parts = [*self.draw_person(rng), *self.parts]
        drifts = np.concatenate([NO_MOVES, *(part.drifts() for part in parts)])
        # A stream for each part, so that adding one leaves the others as they were.
        streams = zip(parts, rng.spawn(len(parts)), strict=True)
        sources = [map(self._scaled, part.blocks(stream)) for part, stream in streams]
        return SummedMotion(self._scaled(drifts), sources)

    def _scaled(self, moves: Floats) -> Floats:
        return moves if self.scale == 1 else moves * [1, 1, *[self.scale] * 9]


class Still(_FromParts):
    """A head that does not move at all."""

    kind: Literal["still"] = "still"


class Synthetic(_FromParts):
    """The sum of the listed parts."""

    kind: Literal["synthetic"] = "synthetic"


class _Person(_FromParts):
    population: ClassVar[Population]

    def draw_person(self, rng: np.random.Generator) -> list[Part]:
        return self.population.draw(rng)

    def assumptions(self) -> list[str]:
        scaled = "" if self.scale == 1 else f", and then multiplied by {self.scale:g}"
        return [
            f"The motion is synthetic. Its size is fitted to {self.population.evidence}{scaled}.",
            "Those data have at most one pose a second, so motion within a train is assumed: "
            "jerks take 0.4 s, half of them return, and swallows take 1.5 s.",
        ]


class Adult(_Person):
    """A young adult at rest."""

    kind: Literal["adult"] = "adult"
    population = ADULTS


class Elderly(_Person):
    """An adult from a cohort of both younger and older people."""

    kind: Literal["elderly"] = "elderly"
    population = OLDER_ADULTS


class Child(_Person):
    """A five-year-old."""

    kind: Literal["child"] = "child"
    population = CHILDREN


class InstructedNodding(_FromParts):
    """A young adult who is told to nod while the centre of k-space is acquired."""

    kind: Literal["nodding"] = "nodding"
    around_s: tuple[Seconds, ...] = Field(default=(126, 252), max_length=100)
    """The middle of each spell of nodding. The default suits scans of about 250 s and 505 s."""
    duration_s: float = Field(default=60, ge=0, le=7200)
    """The length of a spell."""

    def draw_person(self, rng: np.random.Generator) -> list[Part]:
        starts_s = (max(middle_s - self.duration_s / 2, 0) for middle_s in self.around_s)
        spells = (Nodding(start_s=start_s, duration_s=self.duration_s) for start_s in starts_s)
        return [*ADULTS.draw(rng), *spells]

    def assumptions(self) -> list[str]:
        middles = " and ".join(f"{middle_s:g} s" for middle_s in self.around_s)
        return [
            "The nodding is synthetic, after the instructed nodding of OpenNeuro ds004332. Its "
            f"size and timing are assumed: a nod of {3 * self.scale:g} degrees every 12 s, for "
            f"{self.duration_s:g} s around {middles}, on top of a young adult's motion."
        ]

    def scan_notes(self, scan_time_s: float) -> list[str]:
        # Repeats lengthen a scan by up to half, and leave its centre of k-space where it was.
        reach_s = self.duration_s / 2
        if any(scan_time_s / 3 - reach_s <= s <= scan_time_s / 2 + reach_s for s in self.around_s):
            return []
        return [
            f"The nodding missed the middle of this {scan_time_s:.0f} s scan; set motion.around_s."
        ]
