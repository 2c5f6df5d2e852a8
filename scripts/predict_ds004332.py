"""Holds the twin against the ratings of OpenNeuro ds004332.

`python scripts/predict_ds004332.py fit` searches the unknown shape of the nodding on the MPRAGE's
ratings alone. The scenarios `ds004332-*` carry what it finds. `... predict` fits the curve from
residual to rating on the MPRAGE, with new subjects, and predicts the other three protocols.

An arm's loss is the rating that it lies below `still`, modelled as `a (mean r^b - that of still)`,
with r each subject's weighted residual in mm. The nod's size and a cannot be told apart, so the
curve serves this check alone and is no rating for other scans. The FLAIR is not a blind prediction,
though no value was fitted to it. The twin's values are means over 60 subjects.

Without and with repeats, the study's scans took 280 and 312 s (MPRAGE), 252 and 287 s (FLAIR), 190
and 231 s (T1 FLAIR), and 150 and 186 s (T2 TSE).
"""

import itertools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

import twin

ARMS = ["still", "still-pmc", "none", "repeats", "pmc", "both"]
NODDING = ARMS[2:]
# Mean quality from 1 to 5, over three raters and 22 or 10 people (Ganz, Eichhorn et al., CC0).
RATINGS = {
    "mprage": [4.95, 4.71, 2.35, 3.03, 3.62, 4.26],
    "flair": [4.60, 4.17, 2.10, 3.23, 2.83, 3.67],
}
SHAPES = {"motion.move_s": (0.5, 1, 2, 3.5, 5), "motion.miss_deg": (0.2, 0.8, 1.5)}
SUBJECTS_TO_FIT, SUBJECTS_TO_PREDICT = range(1000, 1016), range(60)


def rated_losses(protocol: str) -> pd.Series:
    return RATINGS[protocol][0] - pd.Series(RATINGS[protocol], ARMS)


def scans(protocol: str, subjects: Iterable[int], keys: dict[str, Any]) -> pd.DataFrame:
    """Every arm. The keys change the nodding, which the still arms replace."""
    return twin.evaluate(twin.load(f"ds004332-{protocol}", keys), subjects=subjects)


def losses(found: pd.DataFrame, a: float, b: float) -> pd.Series:
    means = (found["residual_weighted_mm"] ** b).groupby(found["arm"]).mean()[ARMS]
    return a * (means - means["still"])


def fitted_curve(mprage: pd.DataFrame) -> tuple[float, float, float]:
    """The least RMS error over the MPRAGE's five losses, with its a and b."""
    rated, curves = rated_losses("mprage"), []
    for b in np.arange(0.1, 1.01, 0.01):
        shape = losses(mprage, 1, b)
        a = shape @ rated / (shape @ shape)
        curves.append((np.sqrt(((a * shape - rated) ** 2).sum() / 5), a, b))
    return min(curves)


def fit() -> None:
    rows = []
    for values in itertools.product(*SHAPES.values()):
        keys = dict(zip(SHAPES, values, strict=True))
        error, a, b = fitted_curve(found := scans("mprage", SUBJECTS_TO_FIT, keys))
        rows.append({**keys, "error": error, "a": a, "b": b, **losses(found, a, b)[1:]})
    print(pd.DataFrame(rows).sort_values("error").round(3).to_string(index=False))


def predict() -> None:
    protocols = ("mprage", "flair", "t1-flair", "t2-tse")
    found = {protocol: scans(protocol, SUBJECTS_TO_PREDICT, {}) for protocol in protocols}
    _, a, b = fitted_curve(found["mprage"])
    print(f"From the MPRAGE: a = {a:.3f}, b = {b:.2f}")
    for protocol, rows in found.items():
        table = rows.groupby("arm")[["scan_time_s", "residual_weighted_mm"]].mean().loc[ARMS]
        table["predicted loss"] = losses(rows, a, b)
        if protocol in RATINGS:
            table["rated loss"] = rated_losses(protocol)
        print(f"\n{protocol}\n{table.round(3).to_string()}")
        if protocol in RATINGS:
            errors = (table["predicted loss"] - table["rated loss"])[NODDING].abs()
            print(f"Mean absolute error of the four nodding arms: {errors.mean():.3f}")
        if protocol == "flair":
            copied = (rated_losses("mprage") - rated_losses("flair"))[NODDING].abs()
            print(f"The same for a copy of the MPRAGE's ratings: {copied.mean():.3f}")
        by_subject = rows.pivot_table("residual_weighted_mm", "subject", "arm")
        wins = (by_subject["repeats"] < by_subject["pmc"]).mean()
        print(f"Repeats leave less than PMC in {wins:.0%} of subjects.")


if __name__ == "__main__":
    {"fit": fit, "predict": predict}[sys.argv[1] if sys.argv[1:] else "predict"]()
