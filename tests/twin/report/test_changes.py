import pytest

from twin.report import changes, colours
from twin.report.changes import MEAN_SCAN_TIME, MOTION, SUCCESS


def change(today, proposal, outcome):
    values = {"today": today, "proposal": proposal, "difference": proposal - today}
    return values | {"low": 0, "high": 0, "outcome": outcome}


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        (MOTION, (0.8, 0.2, "better"), "75% less motion"),
        (MOTION, (1, 0.003, "better"), "99.7% less motion"),
        (MOTION, (0.2, 0.5, "worse"), "2.5 times the motion"),
        (MOTION, (0, 0.1, "worse"), "more motion"),
        (MOTION, (0.8, 0.2, "unclear"), "no clear change in motion"),
        (MEAN_SCAN_TIME, (500, 540, "worse"), "8% more time"),
        (SUCCESS, (55, 92, "better"), "37 more in 100 exams succeed"),
        ("repeats.p95", (10, 7, "better"), "30% lower 95th percentile of the number of repeats"),
    ],
)
def test_a_change_in_words(name, values, words):
    assert changes.in_words(name, change(*values)) == words


@pytest.mark.parametrize(
    ("values", "large"), [((10, 7, "better"), "30% lower"), ((2, 7, "worse"), "3.5 times as high")]
)
def test_a_long_name_goes_into_the_small_type(values, large):
    (figure,) = changes.headlines({"repeats.p95": change(*values)})
    assert figure.value == large
    assert figure.name.startswith("95th percentile of the number of repeats: 7")


def test_the_first_figures_are_the_gain_and_its_cost_in_minutes():
    found = {MOTION: change(0.8, 0.2, "better"), MEAN_SCAN_TIME: change(500, 530, "worse")}
    gain, cost = changes.headlines(found)
    assert (gain.value, gain.colour) == ("75% less motion", colours.GOOD)
    assert cost.name == "8:50 against 8:20; costs 50 minutes for 100 patients"
