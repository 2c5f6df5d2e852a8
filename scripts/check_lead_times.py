"""Sets the lead time that `twin size` advises beside a fine sweep on fresh subjects.

Each log has 3,000 latencies. The sweep has 500 children whom `size` never met, and lead times at 17
quantiles of the log, as far as those fit. Each residual is the weighted one.
"""

import tempfile
from pathlib import Path

import numpy as np

import twin

ROWS = 3000
FRESH = range(1024, 1524)
SHARES = [*np.arange(0.5, 0.9, 0.08), *np.arange(0.9, 0.985, 0.01), 0.99, 0.995, 0.999]


def logs_ms() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(7)
    cold = rng.lognormal(np.log(45), 0.2, ROWS)
    cold[::60] = rng.normal(700, 40, ROWS // 60)

    def two_modes(share: float) -> np.ndarray:
        return np.where(
            rng.random(ROWS) < share, rng.normal(420, 25, ROWS), rng.normal(70, 8, ROWS)
        )

    return {
        "long tail": rng.lognormal(np.log(110), 0.7, ROWS),
        "cold starts": cold,
        "two modes, 12% slow": two_modes(0.12),
        "two modes, 35% slow": two_modes(0.35),
    }


def main() -> None:
    print(f"{'log':20} {'advised':>16} {'best of the sweep':>20} {'over':>6} {'99% on time':>18}")
    for name, rows_ms in logs_ms().items():
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log.csv")
            np.savetxt(log, rows_ms, fmt="%.2f", header="latency_ms", comments="")
            keys = {
                "registration": {"kind": "statistical", "latency": {"kind": "log", "path": log}}
            }
            found = twin.size(keys, points=0).summary
            advised, on_time = found["least_residual_lead_time_ms"], found["lead_time_ms"]
            swept = np.ceil(np.quantile(rows_ms, SHARES))
            leads = sorted({advised, on_time, *swept[swept <= found["max_lead_time_ms"]].tolist()})
            scans = twin.evaluate(keys, [{"lead_time_ms": lead} for lead in leads], FRESH)
            twin.shutdown()
        left = scans.groupby("lead_time_ms")["residual_weighted_mm"].mean()
        own, best, safe = (
            f"{lead:.0f} ms, {left[lead]:.3f} mm" for lead in (advised, left.idxmin(), on_time)
        )
        print(f"{name:20} {own:>16} {best:>20} {left[advised] / left.min() - 1:6.1%} {safe:>18}")


if __name__ == "__main__":
    main()
