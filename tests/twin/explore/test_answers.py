"""Which answer counts as current, with workers that answer when the test lets them."""

import asyncio

import numpy as np
import pytest

from twin.errors import InputError, RunError
from twin.explore import answers as answering
from twin.explore.scanning import Compared, CurvePoint


class HeldWorker:
    def __init__(self, plan):
        self.calls = asyncio.Queue()

    async def call(self, function, *given, is_wanted=None):
        answer = asyncio.get_running_loop().create_future()
        self.calls.put_nowait((given, answer, is_wanted))
        return await answer


@pytest.fixture
def play(start, tmp_path, monkeypatch):
    """Runs a story, given the answers and a function that moves a control."""
    monkeypatch.setattr(answering, "PageWorker", HeldWorker)

    async def with_answers(story):
        answers = answering.Answers(page := start(), tmp_path, (), 0)
        following = asyncio.create_task(answers.keep_up())

        def move(**values):
            page.set(**values)
            answers.refresh()

        await asyncio.wait_for(story(answers, move), 60)
        following.cancel()

    return lambda story: asyncio.run(with_answers(story))


async def answer_people(answers):
    """Let the worker answer. Its summary is the lead time that it was asked for."""
    (_, proposal, _), answer, _ = await answers._people.calls.get()
    answer.set_result(found := Compared(proposal, proposal.resolve().lead_time_ms, []))
    await answers.until(lambda: answers.compared is found)


def test_a_late_answer_is_old_and_only_the_newest_design_is_scanned_next(play):
    async def story(answers, move):
        (_, proposal, _), late, is_wanted = await answers._people.calls.get()
        for lead_ms in (310, 320, 330):
            move(lead_time_ms=lead_ms)
        assert not is_wanted()
        late.set_result(Compared(proposal, 300, []))
        await answers.until(lambda: answers.compared)
        assert (answers.is_current, answers.is_scanning) == (False, True)
        await answer_people(answers)
        assert (await answers.current()).summary == 330
        assert answers._people.calls.empty()

    play(story)


def test_the_last_good_answer_stays_and_is_not_downloaded(play):
    async def story(answers, move):
        await answer_people(answers)
        move(lead_time_ms=5000)
        assert (answers.compared.summary, answers.is_current) == (300, False)
        with pytest.raises(InputError, match="no numbers"):
            await answers.current()
        move(lead_time_ms=400)
        (await answers._people.calls.get())[1].set_exception(RunError("every scan failed"))
        await answers.until(lambda: answers.failure)
        assert (answers.compared.summary, answers.is_current) == (300, False)
        move(lead_time_ms=300)
        assert (answers.failure, answers.is_current) == ("", True)

    play(story)


def test_the_curve_outlasts_a_new_lead_time_and_no_other_change(play):
    async def story(answers, move):
        await answer_people(answers)
        curve, point = answers.curve, CurvePoint(np.ones(40), 0)
        for _ in range(3):
            (await answers._rest.calls.get())[1].set_result(point)
        _, late, is_wanted = await answers._rest.calls.get()
        move(lead_time_ms=500)
        assert answers.curve is answers.drawn_curve is curve
        move(policy__threshold_mm=2)
        assert not is_wanted()
        late.set_result(point)
        await answers.until(lambda: len(curve.points) == 4)
        assert (answers.curve.points, answers.drawn_curve) == ({}, curve)

    play(story)
