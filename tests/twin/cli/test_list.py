import json

import twin


def test_each_scenario_is_in_the_group_that_its_keys_put_it_in(cli):
    found = json.loads(cli("list", "--json").stdout)
    groups = {name: label for label, names in found["groups"].items() for name in names}
    assert groups.keys() == found["scenarios"].keys()
    for name, label in groups.items():
        scenario = twin.load(name)
        assert (label == "exam") == bool(scenario.exam), name
        assert (label == "scan") == (scenario.subjects is None), name
        assert (label == "validation") == name.startswith("ds004332"), name


def test_a_scenario_is_printed_under_its_groups_title(cli):
    first_words = [line.split()[0] for line in cli("list").stdout.splitlines() if line.strip()]
    expected = ["Scans,", "tof", "Exams", "exam", "Studies,", "policies", "Validation"]
    expected += ["ds004332-flair", "Kinds,", "policy"]
    assert [word for word in first_words if word in expected] == expected


def test_init_suggests_the_name_that_was_meant(cli):
    assert "did you mean 'flair-7t'?" in cli("init", "flair7t").stderr
