"""A training, from its recipe to its folder of results.

It goes in rounds. A round's navigators depend only on the seed and the round's number, so a
training that is stopped and resumed ends with the same bits as one that is not.
"""

import json
import math
import os
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim import Adam

from motion_models.scores import scores
from twin.acquisition.navigator import Volume
from twin.cnn.datasets import Session, dataset_of
from twin.cnn.features import skull_of
from twin.cnn.geometry import Upright
from twin.cnn.model import Model, load_model, new_network, read_checked, write_checked
from twin.cnn.network import Network
from twin.cnn.recipe import Card, Recipe
from twin.cnn.tensors import correlation, tensor
from twin.errors import InputError, RunError, option
from twin.learning import Split, Tensors, rate_at, reproducible, take_step
from twin.storage import results
from twin.tracking.navigator.settings import KINDS as NAVIGATORS

MODEL_FILE = "model.safetensors"
ROUND_STEPS = 50

_VALIDATIONS = 12
_WARM_UP = 0.04
_SAVE_EVERY_S = 5.0
_RANDOM_TRIALS = 5
_LOST_MM, _DIVERGED = 100.0, 1e3

Row = dict[str, float]
Progress = Callable[[int, int], None]


class DivergedError(RunError):
    """The loss stopped being a number."""


class Checkpoint:
    """The finished trials of a search, and the network in training with its history."""

    def __init__(self, out: Path, recipe: Recipe, trials: int, force: bool) -> None:
        """Take up what was kept for `out`, if it is of this training. `force` drops another's."""
        # `out` may be the only place here that can be written to, as a container's volume is.
        out = out.resolve()
        is_alone = out.exists() and not os.access(out.parent, os.W_OK)
        self.path = (out if is_alone else out.parent) / f"{out.name}{results.CHECKPOINT}"
        self.trials: list[Row] = []
        self.history: list[Row] = []
        self.step = 0
        self._tensors: Tensors = {}
        self._saved_s = -_SAVE_EVERY_S
        self.inputs = {str(file): results.sha256_of(file) for file in recipe.series}
        self._training: dict[str, Any] = recipe.model_dump(mode="json") | {"search": trials}
        self._training["series"] = list(self.inputs.values())
        if not self.path.exists():
            return
        tensors, text = read_checked(self.path, "checkpoint", "move it away to start again")
        saved = json.loads(text)
        was = saved["training"]
        was["navigator"] = NAVIGATORS.parse(was["navigator"]).model_dump(mode="json")
        changed = [key for key, now in self._training.items() if was.get(key) != now]
        if not changed:
            self.trials, self.history, self.step = saved["trials"], saved["history"], saved["step"]
            self._tensors = tensors
        elif not force:
            raise InputError(
                f"{self.path} holds an unfinished training that differs in {', '.join(changed)};"
                f" repeat its command to finish it, name a new {option('out')}, or add"
                f" {option('force', True)}"
            )

    def restore(self, network: Network, optimiser: Adam) -> None:
        """Load the saved weights and Adam's moments."""
        tensors, state = self._tensors, optimiser.state_dict()
        network.load_state_dict({name: tensors[name] for name in network.state_dict()})
        for index, weights in enumerate(network.parameters()):
            # The fused optimiser assumes that moments lie in memory as their weights do.
            state["state"][index] = {"step": tensors[f"adam/{index}/step"]} | {
                name: torch.empty_like(weights).copy_(tensors[f"adam/{index}/{name}"])
                for name in ("exp_avg", "exp_avg_sq")
            }
        optimiser.load_state_dict(state)

    def end_round(self, row: Row, network: Network, optimiser: Adam) -> None:
        """Record a round, and save if enough work has been done since the last time."""
        self.history.append(row)
        self.step = int(row["step"])
        if time.monotonic() - self._saved_s >= _SAVE_EVERY_S:
            moments = optimiser.state_dict()["state"].items()
            adam = {f"adam/{n}/{name}": each[name] for n, each in moments for name in each}
            self.save(network.state_dict() | adam)

    def end_trial(self, trial: Row) -> None:
        """Record a trial, and make way for the next network."""
        self.trials.append(trial)
        self.history, self.step = [], 0
        self.save({})

    def save(self, tensors: Tensors) -> None:
        """Replace the file whole; a kill leaves either the old state or the new."""
        state = {"trials": self.trials, "history": self.history, "step": self.step}
        with results.new_file(self.path, force=True) as draft:
            text = json.dumps(state | {"training": self._training})
            write_checked(draft, tensors, "checkpoint", text)
        self._saved_s = time.monotonic()


class Trainer:
    """One training. Its inputs and checkpoint are checked first, so that it fails before work."""

    def __init__(
        self, recipe: Recipe, trials: int, device: torch.device, out: Path, force: bool
    ) -> None:
        results.check_folder(out, force)
        self._recipe, self._trials, self._device = recipe, trials, device
        self._dataset = dataset_of(recipe)
        self.checkpoint = Checkpoint(out, recipe, trials, force)

    def run(self, command: str, fixed: set[str], progress: Progress) -> Model:
        """Search if asked, leaving the keys in `fixed` alone, then train."""
        recipe = self._best_recipe(fixed, progress) if self._trials else self._recipe
        with reproducible(recipe.seed):
            try:
                network = self._fit(recipe, _VALIDATIONS, progress)
            except DivergedError:
                self.checkpoint.path.unlink(missing_ok=True)  # It would only diverge again.
                raise
            return Model(network, self._card(network, recipe, command))

    def _best_recipe(self, fixed: set[str], progress: Progress) -> Recipe:
        """The recipe whose short trial validates best. The first trial is the given recipe."""
        recipe, state = self._recipe, self.checkpoint
        while len(state.trials) < self._trials:
            chosen = _propose(recipe, fixed, state.trials)
            short = recipe.model_copy(update=chosen | {"steps": recipe.trial_steps})
            try:
                with reproducible(recipe.seed):
                    self._fit(short, 1, progress)
                objective = state.history[-1]["objective"]
            except DivergedError:
                objective = _DIVERGED
            state.end_trial(chosen | {"objective": objective})
        best = min(state.trials, key=lambda trial: trial["objective"])
        return recipe.model_copy(update={key: best[key] for key in best if key != "objective"})

    def _fit(self, recipe: Recipe, validations: int, progress: Progress) -> Network:
        """Train by Adam (Kingma and Ba, ICLR 2015), from where the checkpoint stands."""
        state, validation = self.checkpoint, self._dataset.held_out(Split.VALIDATION)
        network = new_network(recipe, validation[0].geometry.matrix).to(self._device)
        if recipe.warm_start:
            rigid = load_model("features-rigid", self._device)
            if (recipe.width, recipe.depth) == (rigid.card.recipe.width, rigid.card.recipe.depth):
                network.load_state_dict(rigid.network.state_dict())
        optimiser = Adam(network.parameters(), recipe.learning_rate, (0.9, 0.98), fused=True)
        if state.step:
            state.restore(network, optimiser)
        else:
            state.history = [{"step": 0, **evaluate(network, validation)}]
        every = math.ceil(recipe.steps / ROUND_STEPS / validations) * ROUND_STEPS
        earlier = range(0, state.step, ROUND_STEPS)[-recipe.kept_rounds :]
        kept = deque((self._dataset.draw(_stream(recipe, n)) for n in earlier), recipe.kept_rounds)
        for first in range(state.step, recipe.steps, ROUND_STEPS):
            rng, last = _stream(recipe, first), min(first + ROUND_STEPS, recipe.steps)
            kept.append(self._dataset.draw(rng))
            sessions, losses = [session for drawn in kept for session in drawn], []
            network.train()
            for step in range(first, last):
                loss = network.loss(sessions, rng)
                loss.backward()
                rate = rate_at(step, recipe.steps, _WARM_UP * recipe.steps)
                # One singular solve should not end a long training.
                if take_step(network, [optimiser], rate, clip=1.0):
                    losses.append(loss.item())
                self._report(step + 1, progress)
            if len(losses) < (last - first) / 2:
                raise DivergedError(
                    f"training diverged by step {last}; lower learning_rate with"
                    f" {option('overrides')}"
                )
            row = {"step": last, "loss": float(np.mean(losses))}
            if last % every == 0 or last == recipe.steps:
                row |= evaluate(network, validation)
            state.end_round(row, network, optimiser)
        return network.eval()

    def _report(self, step: int, progress: Progress) -> None:
        each = self._recipe.trial_steps
        progress(
            len(self.checkpoint.trials) * each + step, self._trials * each + self._recipe.steps
        )

    def _card(self, network: Network, recipe: Recipe, command: str) -> Card:
        """The model's card. Only here does the network meet the test heads."""
        sessions = self._dataset.held_out(Split.TEST)
        test = evaluate(network, sessions)
        if recipe.augment == "resampled":
            resampled = evaluate(network, self._dataset.held_out(Split.TEST, "resampled"))
            test |= {f"resampled_{name}": value for name, value in resampled.items()}
        geometry = sessions[0].geometry
        affine = np.diag([*geometry.voxel_mm, 1])
        references = [Upright.of(Volume(session.images[0], affine)) for session in sessions]
        # Models are shared, and a series' path may name a patient.
        hashes = tuple(Path(f"{n}-{sha}") for n, sha in enumerate(self.checkpoint.inputs.values()))
        return Card(
            recipe=recipe.model_copy(update={"series": hashes}),
            command=command,
            matrix=geometry.matrix,
            voxel_mm=geometry.voxel_mm,
            contrast=references[0].contrast(),
            centre_mm=np.mean([one.centre_mm() for one in references], axis=0).round(1).tolist(),
            test=test,
        )


def evaluate(network: Network, sessions: list[Session]) -> dict[str, float]:
    """The NCC before and after one pass and, where poses are known, the error's percentiles.

    Every estimate counts, however poor its fit. `objective` is what a search minimises.
    """
    network.eval()
    before, after, errors_mm = [], [], []
    for session in sessions:
        reference, *others = tensor(session.images, network.device).split(1)
        still = torch.eye(4, device=network.device)[None]
        with torch.no_grad():
            skull = skull_of(reference[0], session.geometry) if session.is_soft else None
            align = network.against(reference, session.geometry, skull)
            poses = [align(moving).poses for moving in others]
        for moving, pose in zip(others, poses, strict=True):
            before.append(correlation(reference, moving, still, session.geometry).item())
            after.append(correlation(reference, moving, pose, session.geometry).item())
        if session.poses is not None:
            errors_mm.append(scores(session.poses[1:], torch.cat(poses).cpu().double().numpy()))
    metrics = {"ncc_before": np.mean(before), "ncc_after": np.nan_to_num(after).mean()}
    metrics["objective"] = 1 - metrics["ncc_after"]
    if errors_mm:
        found = np.fmin(errors_mm, _LOST_MM)
        metrics["objective"] = found.mean()
        for size, part in ("small", found[:, 0::2]), ("large", found[:, 1::2]):
            metrics[f"{size}_median_mm"], metrics[f"{size}_p95_mm"] = np.percentile(part, [50, 95])
    return {name: round(float(value), 5) for name, value in metrics.items()}


def _propose(recipe: Recipe, fixed: set[str], done: list[Row]) -> dict[str, Any]:
    """The next trial, by Optuna's tree-structured Parzen estimator (Bergstra et al., NIPS 2011).

    The ranges follow Olausson (2022, Tables 1 and 3). A study is made anew from the finished
    trials, so that a resumed search proposes the same.
    """
    import optuna
    from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

    ranges: dict[str, BaseDistribution] = {
        "learning_rate": FloatDistribution(1e-5, 1e-1, log=True),
        "width": IntDistribution(8, 32, step=8),
        "depth": IntDistribution(1, 3),
    }
    if recipe.model != "features":
        ranges |= {"depth": IntDistribution(4, 10), "dense": IntDistribution(16, 512, log=True)}
    space = {key: span for key, span in ranges.items() if key not in fixed}
    if not done:
        return recipe.model_dump(include={*space})
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = (recipe.seed + len(done)) % 2**32
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(sampler=sampler)
    for trial in done:
        chosen = {key: trial[key] for key in space}
        study.add_trial(
            optuna.trial.create_trial(params=chosen, distributions=space, value=trial["objective"])
        )
    return study.ask(space).params


def _stream(recipe: Recipe, first_step: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(recipe.seed, spawn_key=(first_step,)))
