"""Every number that a report calls assumed is one that `twin sensitivity` varies."""

import numpy as np
import pytest

import twin
from twin.scan.build import build
from twin.scenario.model import SECTIONS
from twin.scenario.overrides import value_at
from twin.scenario.source import source_of
from twin.studies.sensitivity.factors import assumed_factors
from twin.studies.unused_keys import unused_keys, why_unused
from twin.studies.varied_keys import is_within, plain

METRICS = ["residual_weighted_mm", "image_ssim"]


def sources():
    for section, kinds in SECTIONS.items():
        for kind, model in kinds.table.items():
            source = source_of({"when_too_long": "stretch", "image": {}}, {section: kind})
            try:
                source.resolve()
            except twin.InputError:  # It needs keys of its own, such as a path.
                continue
            if "plugin" not in model.__module__:
                yield pytest.param(section, source, id=f"{section}-{kind}")


def numbers(keys, prefix=""):
    for key, value in keys.items():
        if isinstance(value, dict):
            yield from numbers(value, f"{prefix}{key}.")
        elif np.size(value) and np.asarray(value).dtype.kind in "if":
            yield prefix + key, value


def assumed_in(scenario):
    return {
        part
        for note in build(scenario).assumptions()
        for part in note.split(". ")
        if "assumed" in part
    }


def varied(scenario):
    return {factor.key: factor for factor in assumed_factors(scenario, METRICS)}


@pytest.mark.parametrize(("section", "source"), list(sources()))
def test_the_numbers_that_are_labelled_assumed_are_those_that_are_varied(section, source):
    scenario = source.resolve()
    tables = {"sequence": scenario.sequence_values(), "tracker": scenario.tracker_values()}
    for name, facts in tables.items():
        assumed = {key: fact["value"] for key, fact in facts.items() if fact["label"] == "assumed"}
        labelled = {key for key, _ in numbers(assumed, f"{name}.")}
        assert labelled == {key for key in varied(scenario) if is_within(key, name)}


@pytest.mark.parametrize(("section", "source"), list(sources()))
def test_a_number_that_a_sentence_of_assumptions_rests_on_is_varied(section, source):
    """A key is in such a sentence if changing it changes the sentence, and it says "assumed"."""
    scenario = source.resolve()
    unused, factors = unused_keys(scenario, METRICS), varied(scenario)
    unused["motion.interval_s"] = "it is the trace's own, and only named beside what is assumed"
    sentences = assumed_in(scenario)
    for key, value in numbers(scenario.resolved()):
        if section == "sequence" or not is_within(key, section) or why_unused(key, unused):
            continue
        if isinstance(value, list) or not value or key in factors or key.startswith("tracker."):
            continue
        try:
            after = assumed_in(source.overridden({key: value * 0.9}).resolve())
        except twin.InputError:
            continue
        assert not [note for note in sentences - after if f"{value:g}" in note], key


@pytest.mark.parametrize(("section", "source"), list(sources()))
def test_every_range_holds_its_value_and_has_valid_ends(section, source):
    keys = source.resolve().resolved()
    for key, factor in varied(source.resolve()).items():
        if is_within(key, section):
            value = value_at(keys, key)
            assert value is None or np.mean(factor.low) <= np.mean(value) <= np.mean(factor.high), (
                key
            )
            for end in plain([factor.low, factor.high]):
                source.overridden({key: end}).resolve()


def test_a_cameras_smoothing_is_varied_and_matters(quick):
    keys = quick | {"tracker": "camera", "motion": "still", "subjects": 1}
    found = twin.sensitivity(keys, draws=2, jobs=0).summary
    smoothing = next(f for f in found["factors"] if f["key"] == "tracker.smoothing_frames")
    # White noise falls with the root of the frames that are averaged.
    assert smoothing["at_low"] / smoothing["at_high"] == pytest.approx(np.sqrt(20), rel=0.25)
