"""`twin optimise` under five seeds, beside a sweep of its whole space.

Each seed's choice and the sweep's leaders are judged on 300 subjects that neither has met.
"""

import itertools

import pandas as pd

import twin

SCENARIO = {
    "sequence": "flair-7t",
    "motion": "child",
    "registration": {
        "kind": "statistical",
        "noise_mm": 0.05,
        "noise_deg": 0.05,
        "latency": {"kind": "lognormal", "median_ms": 275, "sigma": 0.15},
    },
}
SPACE = {
    "navigator.placement": ["before-train", "both"],
    "lead_time_ms": [200, 250, 300, 350, 400, 450, 500, 550],
    "policy": ["imoco", "worst-first", "adaptive"],
    "policy.threshold_mm": [0.25, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0],
    "policy.max_repeats": [4, 7, 10, 14, 20, 50],
}
DESIGNS = [dict(zip(SPACE, row, strict=True)) for row in itertools.product(*SPACE.values())]
LIMIT = "overhead_percent.p95<=10"
SEEDS = range(1, 6)
SWEPT_SUBJECTS, LEADERS, FRESH_SUBJECTS = 40, 12, 300


def statistics(designs: list[dict], seed: int, subjects: int) -> pd.DataFrame:
    """The mean weighted residual, and the mean and 95th percentile of the overhead."""
    scans = twin.evaluate(SCENARIO | {"seed": seed}, designs, subjects).groupby("point")
    overhead = scans["overhead_percent"]
    columns = scans["residual_weighted_mm"].mean(), overhead.mean(), overhead.quantile(0.95)
    return pd.concat(columns, axis=1, keys=["residual", "mean", "p95"])


def main() -> None:
    sweep = statistics(DESIGNS, 100, SWEPT_SUBJECTS)
    sweep_scans = len(sweep) * SWEPT_SUBJECTS
    print(f"{len(sweep):,} designs were swept whole, in {sweep_scans:,} scans")
    searches = [
        twin.optimise(SCENARIO | {"seed": seed}, SPACE, limits=[LIMIT]).summary for seed in SEEDS
    ]
    leaders = sweep.query("p95 <= 10").nsmallest(LEADERS, "residual").index
    chosen = [DESIGNS.index(found["best"]) for found in searches]
    places = sorted({*leaders, *chosen})
    judged = statistics([DESIGNS[n] for n in places], 200, FRESH_SUBJECTS).set_axis(places)
    best = judged.query("p95 <= 10")["residual"].idxmin()
    print(f"the best within {LIMIT}: {judged['residual'][best]:.4f} mm, {DESIGNS[best]}")
    for seed, found, place in zip(SEEDS, searches, chosen, strict=True):
        print(
            f"seed {seed}: {judged['residual'][place] / judged['residual'][best] - 1:+.1%}, "
            f"95th percentile {judged['p95'][place]:.1f}%, {found['scans']:,} scans "
            f"({found['scans'] / sweep_scans:.1%}), {list(found['best'].values())}"
        )


if __name__ == "__main__":
    main()
