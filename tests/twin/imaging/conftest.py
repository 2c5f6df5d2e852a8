import pytest

import twin


@pytest.fixture(scope="session")
def imaged():
    """Scans a head with these motion parts, uncorrected, and makes a coarse image."""

    def run(*parts, **overrides):
        keys = {
            "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": 275}},
            "motion": {"kind": "synthetic", "parts": list(parts)} if parts else "still",
            "sequence": "flair-7t",
            "policy": "none",
            "image": {"resolution_mm": 4},
        }
        return twin.run(keys, {key.replace("__", "."): value for key, value in overrides.items()})

    return run
