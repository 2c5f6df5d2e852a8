"""Stand-ins for the two supervised networks of Olausson (2022), with their errors and speed."""

from typing import Literal

import numpy as np

from motion_models.poses import Floats
from twin.registration.latency import FixedLatency
from twin.registration.settings import AnyLatency
from twin.registration.statistical import Gains, Spreads, StatisticalSettings

# Tables 5 and 6, in their own order: turns about x, y, z in degrees, then shifts in mm.
SCANNER = np.array(
    [
        [-0.9611, -0.0620, -0.4982, 0.9349, -0.2397, 4.6859],
        [0.1701, -0.4008, -0.2243, 1.2409, 5.2418, 1.8220],
        [2.1561, -0.5233, -1.6450, 1.6396, 7.5922, 2.9342],
        [0.0592, -1.3242, -0.4443, 2.3815, -0.6369, 0.4915],
        [3.4745, -0.7812, 0.9748, 0.4802, 2.6974, 1.1133],
        [-0.0296, 4.9990, -0.2260, 7.2105, -0.7089, -3.2666],
        [-1.0445, 1.1430, -3.6544, 0.5592, -3.2164, -0.8386],
    ]
)
TWO_BRANCH = np.array(
    [
        [-0.3058, 0.6716, 0.6166, 0.8891, -4.7260, 9.6780],
        [-2.4686, 1.4410, 3.9160, 9.5846, 10.0013, 1.3631],
        [-3.2371, 0.4992, 3.7185, 11.5507, 11.6363, 5.4866],
        [1.4212, 0.7230, 0.3191, 7.0169, -2.6217, -2.2353],
        [0.1554, -2.0589, 3.0236, 5.1428, 3.4053, 8.9064],
        [1.7253, 13.2859, 2.6475, 12.0396, -1.4133, -17.4395],
        [-0.0683, 2.3281, 1.2897, 3.5457, -5.1324, -0.9067],
    ]
)
SUBTRACTION = np.array(
    [
        [0.3084, -0.4953, -0.1798, 0.6272, 0.0288, 3.5858],
        [-0.7413, 0.0780, 2.2470, 2.4410, 5.6787, 1.2223],
        [-0.8891, 0.0762, 1.7563, 4.7033, 7.2104, 2.5639],
        [-0.3892, -0.3071, 0.3082, 2.9211, 1.2215, -0.1875],
        [0.5610, 0.1060, 1.9804, 3.7438, 3.8187, 2.0148],
        [0.0412, 1.6048, -1.3230, 1.0610, -1.1035, 0.7835],
        [-1.5180, 0.6999, -1.1210, 0.7943, -0.3918, 0.6283],
    ]
)


def in_our_axes(table: Floats) -> Floats:
    """Rows of shifts, then turns. The tables' x is foot-head, y left-right and z front-back."""
    return table[:, [4, 5, 3, 1, 2, 0]]


def _fit(network: Floats) -> tuple[Gains, Spreads, Spreads]:
    """One gain for shifts and one for turns, and the RMS of what they leave on each axis.

    Seven poses support no more. The axes' signs are unknown, so a bias counts as noise. So does
    overshoot: the two-branch network's gain of 2 would, fed back, run the FOV out of the scanner,
    far beyond any output that was seen.
    """
    true, found = (in_our_axes(table).reshape(-1, 2, 3) for table in (SCANNER, network))
    gains = np.minimum((true * found).sum(axis=(0, 2)) / (true * true).sum(axis=(0, 2)), 1)
    left = np.sqrt(np.mean((found - gains[:, None] * true) ** 2, axis=0))
    mm, deg = left.round(2).tolist()
    return tuple(gains.round(2).repeat(3).tolist()), tuple(mm), tuple(deg)


_TWO_BRANCH, _SUBTRACTION = _fit(TWO_BRANCH), _fit(SUBTRACTION)


class _ThesisSettings(StatisticalSettings):
    latency: AnyLatency = FixedLatency(ms=40)

    def assumptions(self) -> list[str]:
        notes = [
            "The network's errors are fitted to seven poses of 4-14 mm (Olausson 2022, Tables 5 "
            "and 6), and are assumed to be as large for small motion."
        ]
        if self.latency == FixedLatency(ms=40):
            notes.append(
                "The latency of 40 ms is the two-branch network's on a local GPU, which the "
                "scanner did not have."
            )
        return [*notes, *super().assumptions()]


class ThesisTwoBranchSettings(_ThesisSettings):
    """The errors of Olausson's two-branch network on real navigators (Table 5), at 40 ms."""

    kind: Literal["thesis-two-branch"] = "thesis-two-branch"  # type: ignore[assignment]
    gain: Gains = _TWO_BRANCH[0]
    noise_mm: Spreads = _TWO_BRANCH[1]
    noise_deg: Spreads = _TWO_BRANCH[2]


class ThesisSubtractionSettings(_ThesisSettings):
    """The errors of Olausson's subtraction network on real navigators (Table 6), at 40 ms."""

    kind: Literal["thesis-subtraction"] = "thesis-subtraction"  # type: ignore[assignment]
    gain: Gains = _SUBTRACTION[0]
    noise_mm: Spreads = _SUBTRACTION[1]
    noise_deg: Spreads = _SUBTRACTION[2]
