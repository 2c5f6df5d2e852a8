"""The scenarios that come with the product."""

from pathlib import Path


def shipped_scenarios() -> dict[str, Path]:
    """Their files by name."""
    # Not importlib.resources: a user's own `scenarios` folder would win that look-up.
    folder = Path(__file__).parents[2] / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda path: path.stem)}
