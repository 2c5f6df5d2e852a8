"""A Bayesian search of hyperparameters (after Olausson 2022, Tables 1 and 3), by Optuna's TPE."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from twin.registration.cnn.checkpoint import Row
from twin.registration.cnn.recipe import Recipe
from twin.registration.cnn.training import DivergedError, Trainer

_RANDOM_TRIALS = 5
_DIVERGED = 1e3


def best_recipe(trainer: Trainer, recipe: Recipe, trials: int, fixed: set[str]) -> Recipe:
    """Of `trials` short trainings, the one that does best on the validation heads.

    The first is `recipe` itself. Keys in `fixed` are not searched.
    """
    space = {key: span for key, span in _space(recipe).items() if key not in fixed}
    done = trainer.checkpoint.trials
    while len(done) < trials:
        chosen = _propose(space, done, recipe.seed) if done else recipe.model_dump(include={*space})
        try:
            trainer.fit(recipe.model_copy(update=chosen | {"steps": recipe.trial_steps}), 1)
            objective = trainer.checkpoint.history[-1]["objective"]
        except DivergedError:
            objective = _DIVERGED
        trainer.checkpoint.end_trial(chosen | {"objective": objective})
    best = min(done, key=lambda trial: trial["objective"])
    return recipe.model_copy(update={key: best[key] for key in space})


def _space(recipe: Recipe) -> dict[str, BaseDistribution]:
    rate = FloatDistribution(1e-5, 1e-1, log=True)
    width = IntDistribution(8, 32, step=8)
    if recipe.model == "features":
        return {"learning_rate": rate, "width": width, "depth": IntDistribution(1, 3)}
    dense = IntDistribution(16, 512, log=True)
    return {"learning_rate": rate, "width": width, "depth": IntDistribution(4, 10), "dense": dense}


def _propose(space: dict[str, BaseDistribution], done: list[Row], seed: int) -> dict[str, Any]:
    """A study is made anew from the finished trials, so that a resumed search proposes the same."""
    sampler = optuna.samplers.TPESampler(
        seed=(seed + len(done)) % 2**32, n_startup_trials=_RANDOM_TRIALS
    )
    with _quiet():
        study = optuna.create_study(sampler=sampler)
    for trial in done:
        chosen = {key: trial[key] for key in space}
        study.add_trial(
            optuna.trial.create_trial(params=chosen, distributions=space, value=trial["objective"])
        )
    return study.ask(space).params


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
