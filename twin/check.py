"""What a scenario would do, without running it."""

from typing import Any

from twin.chance import Purpose, stream
from twin.pipeline import input_hashes
from twin.scenario.source import Source
from twin.scenario.subjects import for_subject, motion_files


def check(source: Source) -> dict[str, Any]:
    """The timing of a scenario and of each of its arms. Every input file is read."""
    arms = {name: source.arm(name) for name in source.resolve().arms}
    return _checked(source) | {"arms": {name: _checked(arm) for name, arm in arms.items()}}


def _checked(source: Source) -> dict[str, Any]:
    scenario = source.resolve()
    with source.named_in_errors():
        protocol, timing = scenario.sequence.protocol(), scenario.timing()
    rng = stream(scenario.seed, scenario.subject, Purpose.MOTION)
    files = motion_files(scenario)
    for subject in range(len(files)):
        for_subject(scenario, subject, files).motion.build(rng)
    scenario.registration.build_latency(rng)
    scenario.head.load()
    input_hashes(for_subject(scenario, scenario.subject, files))
    return {
        "sequence": protocol.name,
        "shots": protocol.shots,
        "dummy_shots": protocol.dummy_shots,
        "echoes": protocol.echoes,
        "tr_ms": protocol.tr_us / 1000,
        "echo_spacing_ms": protocol.echo_spacing_us / 1000,
        "train_ms": protocol.train_us / 1000,
        "inversion_to_train_ms": _ms(protocol.ti_us),
        "nominal_time_s": protocol.nominal_us / 1e6,
        "navigator_ms": timing.navigator_us / 1000,
        "navigator_start_ms": timing.first_navigator_us / 1000,
        "train_start_ms": timing.train_start_us / 1000,
        "lead_time_ms": scenario.lead_time_ms,
        "max_lead_time_ms": _ms(timing.max_lead_us),
        "after_train_slack_ms": _ms(timing.after_slack_us),
        "inserted_ms": timing.inserted_us / 1000,
        "motion_files": len(files),
        "sequence_values": {key: vars(fact) for key, fact in scenario.sequence.facts().items()},
        "assumptions": scenario.assumptions(),
        "scenario": scenario.resolved(),
    }


def _ms(time_us: int | None) -> float | None:
    return None if time_us is None else time_us / 1000
