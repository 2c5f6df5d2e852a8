"""What the policies share that repeat at the end of the scan and keep the better train."""

from abc import abstractmethod
from collections.abc import Sequence

from policies.policy import Policy, Train


class DeferredPolicy(Policy):
    """Grades each train as its verdict comes. A lower grade is better."""

    def __init__(self) -> None:
        self._grades: dict[int, float] = {}
        self._best: dict[int, Train] = {}
        self._awaited: set[int] = set()

    @abstractmethod
    def _unjudged_grade(self) -> float:
        """What a train with no verdict is taken to be worth."""

    def _grade(self, train: Train, grade: float) -> None:
        self._grades[train.index] = grade
        self._awaited.discard(train.shot)
        if grade <= self._grades[self._best.get(train.shot, train).index]:
            self._best[train.shot] = train

    def _candidates(self) -> list[tuple[Train, float]]:
        """The best train of each shot and its grade, unless a repeat of it awaits its verdict."""
        best = (train for train in self._best.values() if train.shot not in self._awaited)
        return [(train, self._grades[train.index]) for train in best]

    def _repeat(self, train: Train) -> Train:
        self._awaited.add(train.shot)
        return train

    def keep(self, trains: Sequence[Train]) -> Train:
        unjudged = self._unjudged_grade()
        return min(reversed(trains), key=lambda train: self._grades.get(train.index, unjudged))
