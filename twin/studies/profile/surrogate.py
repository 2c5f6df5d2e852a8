"""Fits the `statistical` registration to a profile's table of navigators.

On each axis, in mm or degrees, `found = gain × true + bias + e`. The noise e is normal, with the
standard deviation `noise × √(1 + (g m)²)` at the motion score m. Weighted least squares for gain
and bias alternates with maximum likelihood for g.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from motion_models.poses import EULER_NAMES, Floats
from motion_models.scores import RADIUS_MM
from twin.errors import RunError

TRUE, FOUND = ([f"{which}_{axis}" for axis in EULER_NAMES] for which in ("true", "found"))

USUAL_MM = 2.0
"""Under correction nearly every navigator has less motion than this left to measure."""

_SMALL_MM = 0.5
_MIN_RESULTS = 10
_TINY = 1e-9
_AS_MM = np.repeat([1, np.radians(RADIUS_MM)], 3)


def fitted(table: pd.DataFrame) -> dict[str, Any]:
    """The keys of a `statistical` registration with the table's errors and failures."""
    is_both, first = table["second"].any(), table[~table["second"]]
    failing = first["error_mm"].isna().groupby(first["size_mm"]).mean()
    sizes_mm = failing.index.to_numpy()
    captured = np.flatnonzero(failing.to_numpy() < 0.5)
    capture_mm = None
    if len(captured) and captured[-1] + 1 < len(sizes_mm):
        capture_mm = float(np.sqrt(sizes_mm[captured[-1]] * sizes_mm[captured[-1] + 1]))
        table = table[table["size_mm"] < capture_mm]
    # Under `placement: both` a shot's second navigator has less signal, and its own noise.
    found, second = (
        table[table["second"] == flag].dropna(subset="error_mm") for flag in (False, True)
    )
    if len(found) < _MIN_RESULTS:
        raise RunError(
            f"only {len(found)} registrations succeeded, too few to fit; the commonest failure: "
            f"{table['failure'].mode()[0] or 'none'}"
        )

    size_mm, growth = found["size_mm"].to_numpy(), 0.0
    for _ in range(4):  # The weights need the growth, and the growth the residuals.
        gain, bias, residuals = _lines(found, 1 / np.hypot(1, growth * size_mm))
        growth = _growth(residuals, size_mm)
    # Bias and noise do not grow as simply as the surrogate's. Small motion sets their level,
    # since only there are they much of the residual.
    small = size_mm <= max(_SMALL_MM, np.sort(size_mm)[_MIN_RESULTS - 1])
    residuals, weights = residuals[small], 1 / (1 + (growth * size_mm[small]) ** 2)
    bias, residuals = bias + residuals.mean(axis=0), residuals - residuals.mean(axis=0)
    pivot_mm = _pivot_mm(residuals * np.sqrt(weights)[:, None])
    residuals[:, :3] -= np.cross(pivot_mm, np.radians(residuals[:, 3:]))
    variance = (weights[:, None] * residuals**2).mean(axis=0) + _TINY**2
    own = 1 - _reference_share(
        residuals / np.sqrt(variance), weights, found["reference"].to_numpy()[small]
    )
    noise = np.sqrt(own * variance)
    keys: dict[str, Any] = {
        "gain": gain.clip(-5, 5),
        "bias_mm": bias[:3],
        "bias_deg": bias[3:],
        "noise_mm": noise[:3],
        "noise_deg": noise[3:],
        "noise_pivot_mm": pivot_mm.round(1),
        "noise_growth_per_mm": growth / np.sqrt(own),
        **(_after_train(second, found, own) if len(second) else {}),
        "reference_noise": np.sqrt(1 / own - 1),
        "failure_rate": _failure_rate(table, False),
        **({"failure_rate_after_train": _failure_rate(table, True)} if is_both else {}),
        **({"capture_mm": capture_mm} if capture_mm else {}),
    }
    return {"kind": "statistical"} | {k: np.round(v, 5).tolist() for k, v in keys.items()}


def _failure_rate(table: pd.DataFrame, is_second: bool) -> float:
    is_usual = table["size_mm"] <= max(USUAL_MM, table["size_mm"].min())
    return float(table["error_mm"][is_usual & (table["second"] == is_second)].isna().mean())


def error_per_mm(followed: pd.DataFrame, table: pd.DataFrame) -> float:
    """The e of `error² = error₀² + (e × distance)²`, by least squares on `error² / distance`.

    error₀ is the RMS in `table`, whose head is in its reference pose, at as little motion.
    """
    near = table[table["size_mm"] <= _SMALL_MM]
    base = (near["error_mm"] ** 2).groupby(near["second"]).mean()
    excess = (followed["error_mm"] ** 2 - followed["second"].map(base)).dropna()
    squares = (followed["distance_mm"][excess.index] ** 2).sum()
    return round(float(np.sqrt(np.clip(excess.sum() / max(squares, _TINY), 0, 1))), 5)


def distance_metrics(group: pd.DataFrame) -> dict[str, Any]:
    """The metrics of the navigators at one distance from the reference pose."""
    metrics = size_metrics(group)
    keys = ("failed_percent", "error_median_mm", "error_p95_mm")
    return {"distance_mm": float(group["distance_mm"].iloc[0])} | {k: metrics[k] for k in keys}


def size_metrics(group: pd.DataFrame) -> dict[str, Any]:
    """The metrics of the navigators of one size."""
    found = group.dropna(subset="error_mm")
    true, measured = (found[names].to_numpy().reshape(-1, 2, 3) for names in (TRUE, FOUND))
    metrics: dict[str, Any] = {
        "size_mm": group["size_mm"].iloc[0],
        "failed_percent": 100 * (1 - len(found) / len(group)),
        "error_median_mm": found["error_mm"].median(),
        "error_p95_mm": found["error_mm"].quantile(0.95),
        "iterations_mean": group["iterations"].mean(),
        "latency_median_ms": group["latency_ms"].median(),
        "latency_p95_ms": group["latency_ms"].quantile(0.95),
    }
    for part, (name, unit) in enumerate((("shift", "mm"), ("turn", "deg"))):
        x, y = true[:, part], measured[:, part]
        gain: Any = np.nan
        bias = noise = gain
        if len(found) > 1:
            gain = np.sum((x - x.mean(axis=0)) * y) / np.sum((x - x.mean(axis=0)) ** 2)
            bias = np.linalg.norm((y - gain * x).mean(axis=0))
            noise = np.sqrt((y - gain * x).var(axis=0, ddof=1).mean())
        metrics |= {f"gain_{name}": gain, f"bias_{unit}": bias, f"noise_{unit}": noise}
    return {key: None if np.isnan(value) else float(value) for key, value in metrics.items()}


def _after_train(second: pd.DataFrame, first: pd.DataFrame, own: float) -> dict[str, Any]:
    """The further bias of a navigator after the train, and the factor on its own noise.

    `own` is the share of the first navigator's variance that does not come from the reference.
    """

    def errors_at_small_motion(rows: pd.DataFrame) -> Floats:
        small = rows[rows["size_mm"] <= max(_SMALL_MM, rows["size_mm"].min())]
        return np.asarray(small[FOUND].to_numpy() - small[TRUE].to_numpy())

    late, early = errors_at_small_motion(second), errors_at_small_motion(first)
    ratio = (late * _AS_MM).var(axis=0).sum() / max((early * _AS_MM).var(axis=0).sum(), _TINY)
    return {
        "noise_after_train": np.sqrt(np.clip((ratio - (1 - own)) / own, 0, 1e6)),
        "bias_after_train": (late.mean(axis=0) - early.mean(axis=0)).clip(-100, 100),
    }


def _lines(found: pd.DataFrame, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each axis's gain and bias by weighted least squares, and what they leave."""
    true, measured = found[TRUE].to_numpy(), found[FOUND].to_numpy()
    gain, bias = np.transpose(
        [np.polyfit(true[:, n], measured[:, n], 1, w=weights) for n in range(6)]
    )
    return gain, bias, measured - gain * true - bias


def _growth(residuals: Floats, size_mm: Floats) -> float:
    """The likeliest g, if each axis's noise is a constant times hypot(1, g × size)."""

    def negative_log_likelihood(log_growth: float) -> float:
        scale = 1 + (np.exp(log_growth) * size_mm[:, None]) ** 2
        variance = (residuals**2 / scale).mean(axis=0) + _TINY**2
        return float(np.log(variance).mean() + np.log(scale).mean())

    best = optimize.minimize_scalar(negative_log_likelihood, bounds=(-9, 6), method="bounded")
    return float(np.exp(best.x))


def _pivot_mm(residuals: Floats) -> Floats:
    """The point c whose `c × rotation` explains most of the errors in translation."""
    by_axis = np.cross(np.eye(3)[:, None], np.radians(residuals[:, 3:])).reshape(3, -1)
    return np.asarray(np.linalg.lstsq(by_axis.T, residuals[:, :3].ravel())[0].clip(-500, 500))


def _reference_share(residuals: Floats, weights: Floats, references: Floats) -> float:
    """The share of the variance at no motion that a reference gives to all its results.

    Two results of one reference have nothing else in common, so it is their covariance.
    """

    def over_pairs(values: Floats) -> Floats:
        sums = pd.DataFrame(values).groupby(references).sum().to_numpy()
        return np.asarray((sums**2).sum(axis=0) - (values**2).sum(axis=0))

    pairs = max(over_pairs(weights[:, None])[0], _TINY)
    return float(np.clip(over_pairs(weights[:, None] * residuals).mean() / pairs, 0, 0.99))
