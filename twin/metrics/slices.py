"""The residuals of 2D slices: by slice, and split into in-plane and through-plane.

The split is made about each slice's own centre, since a nod moves the outer slices sideways. With
the residual there as a translation t and a rotation vector ω, n the slices' normal and r = 64 mm,

    in-plane      = |t - (t·n) n| + 2 r sin(|ω·n| / 2)
    through-plane = |t·n| + 2 r sin(|ω - (ω·n) n| / 2)
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from motion_models.poses import Floats, from_vector, invert, to_vector
from motion_models.scores import RADIUS_MM
from sequences.protocol import ScanProtocol
from twin.metrics.residuals import residuals_mm, rms
from twin.scanner.record import Integers, ScanRecord

if TYPE_CHECKING:
    import pandas as pd


class SliceLayout(TypedDict):
    """What a summary keeps of the slices, for their table and plots."""

    axis: str
    """The patient axis along which the slices are stacked."""
    centres_mm: list[float]
    """The centre of each slice along that axis."""
    thickness_mm: float
    """The thickness of a slice."""
    train_ms: float
    """The length of one slice's train."""
    inversion_ms: float
    """The length of one slice's inversion."""


class SliceMetrics(TypedDict, total=False):
    """The metrics that only 2D slices have."""

    residual_in_plane_mm: float
    """The RMS score of the translation within the slices' plane and the rotation about its normal.
    It is taken about each slice's centre, and includes any constant offset."""
    residual_through_plane_mm: float
    """The RMS score of the translation along the normal and the two tilts."""
    residual_worst_slice_mm: float
    """The largest RMS residual of one slice."""


def slice_layout(protocol: ScanProtocol) -> SliceLayout | None:
    """The layout of a protocol's slices; None with no slices."""
    if not (slices := protocol.slices):
        return None
    return {
        "axis": protocol.axes[2],
        "centres_mm": slices.centres_mm.tolist(),
        "thickness_mm": slices.thickness_mm,
        "train_ms": protocol.train_us / 1000,
        "inversion_ms": protocol.inversion_us / 1000,
    }


@dataclass(frozen=True, eq=False)
class _Residuals:
    """One row for each line that was kept."""

    slice: Integers
    whole_mm: Floats
    in_plane_mm: Floats
    through_plane_mm: Floats

    def rms_by_slice(self, values: Floats) -> Floats:
        return np.sqrt(np.bincount(self.slice, values**2) / np.bincount(self.slice))


def _residuals(record: ScanRecord, layout: SliceLayout) -> _Residuals:
    trains, shots, axis = record.trains, record.shots, "xyz".index(layout["axis"])
    train, echo = np.nonzero(trains.kept[:, None] & shots.carries_line[trains.shot])
    index = shots.lines[trains.shot[train], echo, 1].astype(np.int64)
    time_us = trains.echo_us[train, echo]
    places = from_vector(np.outer(layout["centres_mm"], np.eye(6)[axis]))[index]
    to_slice = invert(record.fov_at(time_us) @ places)
    left = to_slice @ trains.head[train, echo] @ places
    if record.corrected_axes:
        estimates = record.between_estimates(record.measurements.estimate, time_us)
        is_corrected = np.isin(np.arange(6), record.corrected_axes)
        left = invert(from_vector(to_vector(to_slice @ estimates @ places) * is_corrected)) @ left
    moves = to_vector(left).reshape(-1, 2, 3)
    along = np.abs(moves[..., axis]).T
    across = np.hypot(*np.delete(moves, axis, axis=2).T)
    return _Residuals(
        index,
        residuals_mm(record)[train, echo],
        across[0] + 2 * RADIUS_MM * np.sin(along[1] / 2),
        along[0] + 2 * RADIUS_MM * np.sin(across[1] / 2),
    )


def slice_metrics(record: ScanRecord, protocol: ScanProtocol) -> SliceMetrics:
    """The residuals in and through the slices' plane; empty with no slices."""
    if (layout := slice_layout(protocol)) is None:
        return {}
    found = _residuals(record, layout)
    return {
        "residual_in_plane_mm": rms(found.in_plane_mm),
        "residual_through_plane_mm": rms(found.through_plane_mm),
        "residual_worst_slice_mm": float(found.rms_by_slice(found.whole_mm).max()),
    }


def slices_table(
    record: ScanRecord, layout: SliceLayout, image_scores: dict[str, Floats]
) -> "pd.DataFrame":
    """One row for each slice, in the order of their places."""
    import pandas as pd

    found, played, shots = _residuals(record, layout), record.slices, record.shots
    first = np.unique(played.slice, return_index=True)[1]
    return pd.DataFrame(
        {
            "slice": np.arange(len(first)),
            "centre_mm": layout["centres_mm"],
            "concatenation": record.trains.concatenation[played.train[first]],
            "weight": np.bincount(shots.lines[..., 1].ravel(), shots.weights.ravel()),
            "residual_rms_mm": found.rms_by_slice(found.whole_mm),
            "residual_max_mm": pd.Series(found.whole_mm).groupby(found.slice).max(),
            "residual_in_plane_mm": found.rms_by_slice(found.in_plane_mm),
            "residual_through_plane_mm": found.rms_by_slice(found.through_plane_mm),
            **image_scores,
        }
    )
