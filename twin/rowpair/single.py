"""The single network as an estimator. It is the default one."""

from dataclasses import dataclass, field

import numpy as np
import torch

from twin.acquisition.encoding import Samples
from twin.rowpair.estimator import Steps
from twin.rowpair.lessons import WINDOW
from twin.rowpair.network import UNIT, Guess, RowNetwork
from twin.rowpair.weights import read_weights

_PAIRS_AT_ONCE = 512


@dataclass(frozen=True)
class SingleNetwork:
    """With `window`, each step draws on nine rows; without, on its own two."""

    network: RowNetwork = field(default_factory=read_weights)
    window: bool = True

    def estimate(self, rows: Samples, first: int) -> Steps:
        peak = np.abs(rows).max((1, 2), keepdims=True)
        scaled = torch.tensor(rows / np.where(peak > 0, peak, 1), dtype=torch.complex64)
        with torch.inference_mode():
            batches = scaled.split(max(1, _PAIRS_AT_ONCE // rows.shape[1]))
            guesses = [self._guess(batch, first) for batch in batches]
            steps, errors = (torch.cat(part) * UNIT for part in zip(*guesses, strict=True))
        return Steps(steps.double().numpy(), errors.double().numpy())

    def _guess(self, rows: torch.Tensor, first: int) -> Guess:
        alone, summary = self.network.pairs(rows, torch.full((len(rows),), first))
        pairs = rows.shape[1] - 1
        if not self.window or pairs == 1:
            return alone
        # Each step is read from the window in which it lies nearest to the middle.
        length = min(pairs, WINDOW - 1)
        starts = (torch.arange(pairs) - length // 2).clamp(0, pairs - length)
        members = torch.arange(pairs - length + 1)[:, None] + torch.arange(length)
        steps, errors, summary = (part[:, members].flatten(0, 1) for part in (*alone, summary))
        smooth = self.network.smoother(Guess(steps, errors), summary)
        places = torch.arange(pairs) - starts
        return Guess(*(part.unflatten(0, (len(rows), -1))[:, starts, places] for part in smooth))
