"""How much people move, and how they differ, as fitted to measured cohorts."""

import math
from dataclasses import dataclass

import numpy as np

from motion_models.synthetic.fidgets import Jerks, Swallows, Wander
from motion_models.synthetic.parts import Breathing, Drift, Part


@dataclass(frozen=True)
class _Trait:
    """Log-normal over people, and skewed: the restless stray further than the calm."""

    median: float
    sigma_below: float
    sigma_above: float

    def at(self, z: float) -> float:
        z = min(max(z, -2.5), 2.5)
        return self.median * math.exp(z * (self.sigma_above if z > 0 else self.sigma_below))


@dataclass(frozen=True)
class Population:
    """How people differ. One restlessness, shared by all traits, explains half of each."""

    evidence: str
    breaths_per_min: float
    unrest_mm: _Trait
    jerks_per_min: _Trait
    jerk_mm: _Trait
    drift_mm_per_min: _Trait

    def draw(self, rng: np.random.Generator) -> list[Part]:
        restless, *own = rng.standard_normal(5).tolist()
        traits = self.unrest_mm, self.jerks_per_min, self.jerk_mm, self.drift_mm_per_min
        unrest, rate, jerk, drift = (
            trait.at((restless + z) / math.sqrt(2)) for trait, z in zip(traits, own, strict=True)
        )
        x, y, z, rx, ry, rz = (drift * rng.normal(_DRIFT_MEAN, _DRIFT_SPREAD)).tolist()
        return [
            Drift(mm_per_min=(x, y, z), deg_per_min=(rx, ry, rz), pivot_mm="head", duration_s=1800),
            Breathing(
                per_min=self.breaths_per_min * rng.uniform(0.75, 1.25),
                shift_mm=(0, 0.5 * unrest, 0.8 * unrest),
                turn_deg=(0.15 * unrest, 0, 0),
            ),
            Wander(size_mm=0.6 * unrest),
            Swallows(per_min=0.7, size_mm=jerk),
            Jerks(per_min=rate, size_mm=jerk),
        ]


_DRIFT_MEAN = np.array([0, 0, -0.6, 0, 0, 0])
_DRIFT_SPREAD = np.array([0.15, 0.15, 0.2, 0.25, 0.12, 0.12])


ADULTS = Population(
    "the fMRI realignment of 224 young adults at rest (OpenNeuro ds002790)",
    breaths_per_min=15,
    unrest_mm=_Trait(0.079, 0.15, 0.33),
    jerks_per_min=_Trait(0.8, 0.5, 0.5),
    jerk_mm=_Trait(0.175, 0.15, 0.62),
    drift_mm_per_min=_Trait(0.087, 0.45, 0.7),
)
OLDER_ADULTS = Population(
    "the fMRI realignment of 50 younger and older adults at a task (OpenNeuro ds003745)",
    breaths_per_min=16,
    unrest_mm=_Trait(0.106, 0.4, 0.75),
    jerks_per_min=_Trait(1.5, 0.6, 1.0),
    jerk_mm=_Trait(0.3, 0.65, 0.75),
    drift_mm_per_min=_Trait(0.16, 0.6, 0.7),
)
CHILDREN = Population(
    "the mean framewise displacement of 139 five-year-olds (OpenNeuro ds003604)",
    breaths_per_min=22,
    unrest_mm=_Trait(0.23, 0.45, 0.9),
    jerks_per_min=_Trait(3, 0.6, 0.8),
    jerk_mm=_Trait(1.1, 0.5, 0.5),
    drift_mm_per_min=_Trait(0.3, 0.7, 0.7),
)
