"""The page can be drawn whatever its controls are set to."""

import pytest

from twin.explore.answers import Answers
from twin.explore.panel import ControlPanel
from twin.explore.view import PageView


@pytest.mark.parametrize("name", ["t1-flair", "mp2rage-7t"])
def test_each_end_of_each_control_gives_a_shot_or_a_reason(start, tmp_path, name):
    page = start(name)
    controls = [one for group in ControlPanel(page).groups().values() for one in group]
    with Answers(page, tmp_path, (), 0) as answers:
        view = PageView(answers)
        for control in controls:
            for value in control.choices or control.span[:2]:
                page.do("set", value, key=control.key)
                answers.refresh()
                html = view.html(0)
                assert "Error:" not in html, (control.key, value)
                assert ('id="problem"' in html) == bool(page.problem)
                assert ('id="shot-drawing" class="old"' in html) == bool(page.problem)
                page.do("undo")
