"""The kinds of the `sequence` section."""

from sequences.console import ConsoleSettings
from sequences.presets import PRESETS
from sequences.pulseq.settings import PulseqSettings
from sequences.settings import SequenceSettings

KINDS: dict[str, type[SequenceSettings]] = {
    **dict.fromkeys(PRESETS, ConsoleSettings),
    "custom": ConsoleSettings,
    "pulseq": PulseqSettings,
}
