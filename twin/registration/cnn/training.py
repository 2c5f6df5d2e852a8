"""Training in rounds. A round's navigators depend only on the seed and the round's number, so a
training that is stopped and resumed ends with the same bits as one that is not.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from twin.acquisition.navigator import Volume
from twin.errors import RunError
from twin.registration.cnn.card import Card
from twin.registration.cnn.checkpoint import Checkpoint
from twin.registration.cnn.examination import examine
from twin.registration.cnn.geometry import Upright
from twin.registration.cnn.heads import Split
from twin.registration.cnn.lessons import Lessons
from twin.registration.cnn.model import Model, new_network
from twin.registration.cnn.network import Network, one_torch_thread
from twin.registration.cnn.recipe import Recipe
from twin.registration.cnn.sittings import Sitting
from twin.threads import one_thread

ROUND_STEPS = 50
_VALIDATIONS = 12
_WARM_UP = 0.04


class DivergedError(RunError):
    """The loss stopped being a number."""


@dataclass(frozen=True)
class Trainer:
    """Trains networks on one source of lessons, keeping its state in `checkpoint`."""

    lessons: Lessons
    checkpoint: Checkpoint
    device: torch.device
    progress: Callable[[int], None] = lambda step: None

    def fit(self, recipe: Recipe, validations: int = _VALIDATIONS) -> Network:
        """The trained network. `checkpoint.history` gets a row for each round."""
        with one_thread(), one_torch_thread():
            validation = self.lessons.held_out(Split.VALIDATION)
            network = new_network(recipe, validation[0].geometry.matrix).to(self.device)
            optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.98), fused=True)
            state = self.checkpoint
            if state.step:
                self._restore(network, optimiser)
            else:
                state.history = [{"step": 0, **examine(network, validation)}]
            every = math.ceil(recipe.steps / ROUND_STEPS / validations) * ROUND_STEPS
            earlier = range(0, state.step, ROUND_STEPS)[-recipe.kept_rounds :]
            kept = deque(
                (self.lessons.draw(_stream(recipe, first)) for first in earlier), recipe.kept_rounds
            )
            while state.step < recipe.steps:
                steps = range(state.step, min(state.step + ROUND_STEPS, recipe.steps))
                loss = self._round(network, optimiser, recipe, steps, kept)
                row = {"step": steps.stop, "loss": loss}
                if steps.stop % every == 0 or steps.stop == recipe.steps:
                    row |= examine(network, validation)
                state.history.append(row)
                state.step = steps.stop
                if state.due():
                    self._store(network, optimiser)
        return network.eval()

    def model(self, network: Network, recipe: Recipe, command: str) -> Model:
        """The network with its card. Only here does it meet the test heads."""
        with one_thread(), one_torch_thread():
            sittings = self.lessons.held_out(Split.TEST)
            test = examine(network, sittings)
            if recipe.augment == "resampled":
                own_way = examine(network, self.lessons.held_out(Split.TEST, "resampled"))
                test |= {f"resampled_{name}": value for name, value in own_way.items()}
        geometry = sittings[0].geometry
        affine = np.diag([*geometry.voxel_mm, 1])
        references = [Upright.of(Volume(sitting.images[0], affine)) for sitting in sittings]
        # Models are shared, and a series' path may name a patient.
        hashes = tuple(Path(f"{n}-{sha}") for n, sha in enumerate(self.checkpoint.inputs.values()))
        card = Card(
            recipe=recipe.model_copy(update={"series": hashes}),
            command=command,
            matrix=geometry.matrix,
            voxel_mm=geometry.voxel_mm,
            contrast=references[0].contrast(),
            centre_mm=np.mean([one.centre_mm() for one in references], axis=0).round(1).tolist(),
            test=test,
        )
        return Model(network, card)

    def _round(
        self,
        network: Network,
        optimiser: torch.optim.Adam,
        recipe: Recipe,
        steps: range,
        kept: deque[list[Sitting]],
    ) -> float:
        rng = _stream(recipe, steps.start)
        kept.append(self.lessons.draw(rng))
        sittings, losses = [sitting for drawn in kept for sitting in drawn], []
        network.train()
        for step in steps:
            share = min((step + 1) / (_WARM_UP * recipe.steps), 1 - step / recipe.steps)
            optimiser.param_groups[0]["lr"] = share * recipe.learning_rate
            optimiser.zero_grad()
            loss = network.loss(sittings, rng)
            loss.backward()
            # One singular solve should not end a long training.
            if torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
                optimiser.step()
                losses.append(loss.item())
            self.progress(step + 1)
        if len(losses) < len(steps) / 2:
            raise DivergedError(
                f"training diverged by step {steps.stop}; try a lower --set learning_rate"
            )
        return float(np.mean(losses))

    def _store(self, network: Network, optimiser: torch.optim.Adam) -> None:
        self.checkpoint.tensors = network.state_dict() | {
            f"adam/{index}/{name}": value
            for index, moments in optimiser.state_dict()["state"].items()
            for name, value in moments.items()
        }
        self.checkpoint.save()

    def _restore(self, network: Network, optimiser: torch.optim.Adam) -> None:
        tensors, state = self.checkpoint.tensors, optimiser.state_dict()
        network.load_state_dict({name: tensors[name] for name in network.state_dict()})
        for index, weights in enumerate(network.parameters()):
            # The fused optimiser assumes that moments lie in memory as their weights do.
            state["state"][index] = {"step": tensors[f"adam/{index}/step"]} | {
                name: torch.empty_like(weights).copy_(tensors[f"adam/{index}/{name}"])
                for name in ("exp_avg", "exp_avg_sq")
            }
        optimiser.load_state_dict(state)


def _stream(recipe: Recipe, first_step: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(recipe.seed, spawn_key=(first_step,)))
