import jsonschema
import pytest

import twin
from twin.scan.build import build
from twin.scan.check import check
from twin.scenario.keys import takes_fractions
from twin.scenario.model import scans_of
from twin.scenario.schema import json_schema
from twin.scenario.source import Source, shipped_scenarios, source_of
from twin.scenario.yaml_loader import dump_yaml, load_yaml


@pytest.fixture
def written(tmp_path):
    def write(text, name="s.yaml", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write


def test_an_empty_file_is_the_default_scenario(written):
    scenario = twin.load(written("# nothing\n"))
    kinds = scenario.sequence.kind, scenario.registration.kind, scenario.policy.kind
    assert kinds == ("flair-7t", "iterative", "imoco")


def test_scalars_are_those_of_yaml_1_2(written):
    scenario = twin.load(written("lead_time_ms: 3.5e2\nseed: 010\ndescription: no"))
    assert (scenario.lead_time_ms, scenario.seed, scenario.description) == (350, 10, "no")


def test_words_that_look_like_numbers_survive_a_dump():
    value = {"a": ["1e3", "010", "null", "", 1e-7, 1e20, None, "é: #"], "0o7": True}
    assert load_yaml(dump_yaml(value), "dump").value == value


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(written, encoding):
    text = "Lead_Time_MS: 120\r\n\r\nPolicy:\r\n  Kind: iMOCO\r\n  threshold_mm: 2\r\n"
    scenario = twin.load(written(text, encoding=encoding))
    assert (scenario.lead_time_ms, scenario.policy.threshold_mm) == (120, 2)


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "seed: 1\npolicy:\n  treshold_mm: 2",
            r"s.yaml, line 3: policy.treshold_mm.*threshold_mm\?",
        ),
        ("lead_time: 3", r"did you mean lead_time_ms\?"),
        ("placement: both", r"did you mean navigator.placement\?"),
        ("policy: {on_failure: keep}", "top level"),
        ("motion: {path: a.csv}", "belongs to kind: file"),
        ("motion: {kind: synthetic, parts: [{kind: step, at: 2}]}", r"parts.0.at.*at_s\?"),
        ("policy: of", "unknown kind 'of'.*none"),
        ("format: 4", "reads formats 1 to 3, not 4"),
        ("late: later", "late: must be 'apply-next', 'drop' or 'wait', not 'later'"),
        ("lead_time_ms: -1", "lead_time_ms: must be greater than or equal to 0, not -1"),
        ("lead_time_ms: true", "true and false"),
        ("lead_time_ms: .nan", "finite"),
        ("lead_time_ms:", "empty value"),
        ("sequence: {kind: tof, echoes: true}", "true and false"),
        ("lead_time_ms: 1,5", "decimal point"),
        ("policy: {threshold_mm: 1,5}", "decimal comma"),
        ("navigator: {matrix: [48, 48]}", "too short"),
        ("seed: 1\nseed: 2", "line 2.*given twice"),
        ("seed: 1\nSeed: 2", "given twice"),
        ("sequence: {tr_ms: 2500}", "needs a sequence kind"),
        ("sequence: {kind: custom, shots: 3}", "needs readout, tr_ms, echoes"),
        ("sequence: {kind: t2-space, ti_ms: 900}", "needs ti_to"),
        ("sequence: {kind: tof, shots: 3, acceleration: 2}", "no effect"),
        ("seed: !!python/object/apply:os.getpid []", "no tags"),
        ("- a\n- b", "is a mapping"),
        ("a: [1", "line 1"),
        ("policy:\n\tkind: none", "line 2.*not tabs"),
        ("a: &a [*a]", "limit"),
        pytest.param(BOMB, "limit", id="bomb"),
        pytest.param("a: " + "[" * 5000, "nested", id="deep"),
        pytest.param("#" * 300_000, "limit", id="large"),
    ],
)
def test_bad_input_names_the_cause(written, text, message):
    with pytest.raises(twin.InputError, match=message):
        twin.load(written(text))


BASE = {
    "registration": {"kind": "statistical", "gain": 0.5, "latency": {"kind": "fixed", "ms": 9}},
    "policy": {"kind": "either-or", "score_against": "fov", "threshold_mm": 2, "max_repeats": 3},
}


@pytest.mark.parametrize("new", ["ideal", "{kind: cnn}", "{kind: remote, timeout_ms: 50}"])
def test_a_new_method_keeps_the_stated_latency_and_nothing_else(new):
    method = twin.load(BASE, [f"registration={new}"]).registration
    assert method.latency.model_dump() == {"kind": "fixed", "ms": 9}
    assert twin.load(BASE, ["registration=statistical"]).registration.gain == 1


@pytest.mark.parametrize(
    ("old", "new", "latency"),
    [
        ("iterative", "cnn", {"kind": "local-gpu"}),
        ("{latency: {median_ms: 900}}", "cnn", {"kind": "lognormal", "median_ms": 900}),
        ("{kind: thesis-subtraction, latency: {ms: 70}}", "ideal", {"kind": "fixed", "ms": 70}),
        ("{latency: {median_ms: 900}}", "{kind: cnn, latency: null}", {"kind": "local-gpu"}),
        (
            "{latency: {kind: lognormal, median_ms: 900}}",
            "{kind: ideal, latency: {sigma: 0.3}}",
            {"median_ms": 900, "sigma": 0.3},
        ),
    ],
)
def test_the_latency_after_a_new_method(old, new, latency):
    found = twin.load({}, [f"registration={old}", f"registration={new}"]).registration.latency
    assert found.model_dump().items() >= latency.items()


def test_a_new_navigator_keeps_its_stated_timing_and_takes_the_presets_grid():
    stated = {"duration_ms": 150, "placement": "both", "after_delay_ms": 5, "recon_ms": 20}
    found = twin.load({"navigator": stated | {"matrix": [16] * 3}}, ["navigator=water"]).navigator
    assert found.model_dump().items() >= (stated | {"matrix": (32, 32, 32)}).items()
    assert twin.load("flair-7t", ["navigator=water"]).navigator.duration_ms == 264


@pytest.mark.parametrize("off", ["off", "Off", "false", "{kind: off}"])
def test_off_is_none(written, off):
    scenario = twin.load(written(f"policy: {off}\nimage: off"))
    assert (scenario.policy.kind, scenario.image) == ("none", None)


def test_a_new_policy_keeps_only_threshold_score_and_cap():
    policy = twin.load(BASE, ["policy={kind: imoco, max_repeats: 7}"]).policy
    assert (policy.kind, policy.threshold_mm, policy.max_repeats) == ("imoco", 2, 7)


def test_mappings_merge_and_a_dotted_key_changes_one_value():
    method = twin.load(
        BASE, ["registration={noise_mm: 1}", "registration.latency.ms=5"]
    ).registration
    assert (method.gain, method.noise_mm, method.latency.ms) == (0.5, 1, 5)
    assert twin.load("flair-7t", ["sequence.tr_ms=6000"]).sequence.tr_ms == 6000


def test_an_arm_overrides_set_and_presets_fill_the_gaps_last():
    arms = {"a.1": {"lead_time_ms": 60, "sequence.kind": "t1-flair"}, "plain": None}
    source = source_of({"arms": arms}, ["lead_time_ms=100"])
    arm = source.arm("a.1").resolve()
    assert (arm.lead_time_ms, arm.sequence.ti_ms) == (60, 860)
    assert source.arm("plain").resolve().lead_time_ms == 100


@pytest.mark.parametrize("key", ["seed", "subjects", "tolerance_mm"])
def test_an_arm_may_not_change_what_arms_are_compared_on(written, key):
    with pytest.raises(twin.InputError, match=f"line 3: arms.a.{key}: an arm may not"):
        Source.read(written(f"arms:\n  a:\n    {key}: 2")).arm("a")


def test_an_error_in_an_override_names_the_option(written):
    with pytest.raises(twin.InputError, match=r"^`overrides`: lead_time_ms"):
        twin.load(written("lead_time_ms: 3"), ["lead_time_ms=x"])


def test_paths_are_relative_to_the_file_and_typed_ones_to_the_working_folder(
    written, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path = written("motion: {kind: file, path: a.csv}", "study/s.yaml")
    assert twin.load(path).motion.path == tmp_path / "study" / "a.csv"
    assert twin.load(path, ["motion.path=b.csv"]).motion.path == tmp_path / "b.csv"


def test_a_loaded_scenario_that_was_copied_with_changes_keeps_them():
    changed = twin.load("flair-7t").model_copy(update={"lead_time_ms": 120})
    assert twin.load(changed).lead_time_ms == 120


def test_the_schema_takes_every_shipped_scenario_and_refuses_a_wrong_key():
    validator = jsonschema.Draft202012Validator(json_schema())
    for name, path in shipped_scenarios().items():
        validator.validate(load_yaml(path.read_bytes(), name).value)
        validator.validate(twin.load(name).resolved())
    assert not validator.is_valid({"policy": {"kind": "imoco", "treshold_mm": 1}})
    assert not validator.is_valid({"registration": {"latency": {"kind": "fixed", "ms": -1}}})


def test_fixed_words_may_have_any_case_and_names_keep_theirs(written):
    text = """
    description: None
    late: Wait
    image: None
    sequence: {kind: MPRAGE-3T, readout: GRE, axes: XYZ, ti_to: K-Centre}
    navigator.placement: Both
    motion: {kind: Still, parts: [Drift, {kind: Tremor, pivot_mm: Head}]}
    arms: {Late: {late: DROP}}
    """
    lower = text.lower().replace("description: none", "description: None")
    loud, quiet = twin.load(written(text)), twin.load(written(lower, "lower.yaml"))
    assert loud.resolved() == quiet.resolved()
    assert (loud.description, loud.arms) == ("None", {"Late": {"late": "drop"}})


def test_an_arm_that_undoes_an_override_says_so():
    keys = {"arms": {"ideal": {"registration": "ideal"}, "kept": {"lead_time_ms": 100}}}
    source = source_of(keys, ["registration.max_iterations=9", "registration.latency.sigma=0.1"])
    (overridden,) = source.arm("ideal").notes
    assert "overrides the registration.max_iterations" in overridden
    assert build(source.arm("kept").resolve()).warnings() == []


def test_check_lists_each_key_in_which_the_arms_differ():
    arms = {"a": None, "b": {"lead_time_ms": 60, "policy": "either-or"}}
    assert check(source_of({"registration": "ideal", "arms": arms}))["differing_keys"] == {
        "lead_time_ms": {"a": 300, "b": 60},
        "policy.kind": {"a": "imoco", "b": "either-or"},
        "policy.score_against": {"b": "estimate"},
    }


@pytest.mark.parametrize("name", shipped_scenarios())
def test_no_shipped_scenario_or_arm_is_warned_of(name):
    source = Source.read(name)
    for each in source, *map(source.arm, source.resolve().arms):
        for scan in scans_of(each.resolve()).values():
            assert build(scan).warnings() == []


def test_the_schema_describes_keys_by_their_docstrings():
    schema = json_schema()
    assert schema["properties"]["lead_time_ms"]["description"].startswith(
        "From the navigator's end"
    )
    (water,) = (
        s for s in schema["$defs"]["NavigatorSettings"]["anyOf"] if s.get("title") == "water"
    )
    assert water["properties"]["duration_ms"]["description"] == "Time to acquire it."


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("lead_time_ms", True),
        ("policy.max_repeats", False),
        ("navigator.matrix.0", False),
        ("registration.latency.ms", True),
        ("sequence.echoes", False),
    ],
)
def test_a_keys_type_says_whether_it_takes_fractions(key, expected):
    assert takes_fractions(key) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("motion: child\npolicy:imoco\nseed: 2", "a space after the colon"),
        ("lead_time_ms: 50 ms", "not '50 ms'; leave out the unit"),
        ("TR: 2300", "did you mean sequence.tr_ms"),
        ('{"Modality": "MR", "RepetitionTime": 2.3}', "header and no scenario; `twin init --from"),
        ("\0" * 128 + "DICM", "header and no scenario"),
    ],
)
def test_a_newcomers_mistake_gets_its_fix(written, text, message):
    with pytest.raises(twin.InputError, match=message):
        twin.load(written(text))


def test_a_name_that_is_nearly_right_gets_the_right_one(written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written("", "protocol.yaml.txt")
    for name, meant in (("flair7t", "flair-7t"), ("protocol.yaml", "protocol.yaml.txt")):
        with pytest.raises(twin.InputError, match=f"did you mean {meant}\\?"):
            twin.load(name)


def test_a_stated_value_is_the_users_even_if_it_is_the_default():
    typed = {"kind": "custom", "readout": "tse", "tr_ms": 4000, "echoes": 8, "echo_spacing_ms": 10}
    typed |= {"view_order": "linear", "matrix": [64, 64], "slices": 4, "slice_mm": 5}

    def labels(keys):
        facts = twin.load({"sequence": keys}).sequence.facts()
        return facts["field_t"].label, facts["fov_mm"].label

    assert labels(typed) == ("assumed", "assumed")
    assert labels(typed | {"field_t": 3, "fov_mm": [224, 224]}) == ("yours", "yours")
    assert labels(twin.load({"sequence": typed}).resolved()["sequence"])[0] == "assumed"
