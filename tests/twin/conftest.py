import pytest
from typer.testing import CliRunner

import twin


@pytest.fixture(scope="session")
def scan():
    """Runs the scan that the known answers are worked out for, with these motion parts."""

    def run(*parts, latency_ms=275, **overrides):
        keys = {
            "sequence": {"kind": "flair-7t", "ti_ms": 1606},
            "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": latency_ms}},
            "motion": {"kind": "synthetic", "parts": list(parts)} if parts else "still",
        }
        return twin.run(keys, {key.replace("__", "."): value for key, value in overrides.items()})

    return run


@pytest.fixture
def no_report(monkeypatch):
    """Results are saved without their report, whose plots take most of the time."""
    monkeypatch.setattr("twin.report.page.write_page", lambda *_: None)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder."""
    from twin.cli.app import app

    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, [str(word) for word in words])
