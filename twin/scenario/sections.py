"""One section on its own, for the commands that take a method and no scenario."""

from pathlib import Path

from twin.registration.settings import RegistrationSettings
from twin.scenario.plugins import load_plugins
from twin.scenario.source import Source


def registration_from(
    method: str, overrides: list[str], plugins: list[Path]
) -> RegistrationSettings:
    """The settings of `--method`. Keys of `--set` may leave out the leading `registration.`."""
    load_plugins(plugins)
    dotted = [f"registration.{text.removeprefix('registration.')}" for text in overrides]
    source = Source("--method").overridden({"registration": method}, "--method")
    return source.overridden(dotted).resolve().registration
