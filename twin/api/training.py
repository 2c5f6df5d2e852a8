"""The result of `twin train`."""

from typing import Any

import pandas as pd

from twin.cnn.model import Model
from twin.cnn.training import MODEL_FILE, Checkpoint
from twin.results import CommandResult
from twin.storage.results import Heading, heading


class TrainSummary(Heading):
    """The summary of `twin train`."""

    inputs: dict[str, str]
    """The SHA-256 of each series that it learned from."""
    weights: int
    """The number of the network's weights."""
    card: dict[str, Any]
    """The model's card, which its file holds too: its recipe, its geometry and its errors."""
    validation: dict[str, dict[str, float]]
    """The errors on the validation heads, `untrained` and `trained`."""


def training_result(model: Model, state: Checkpoint) -> CommandResult[TrainSummary]:
    """The trained model with its card, its history, and the trials of any search."""
    summary: TrainSummary = {
        **heading("train"),
        "inputs": state.inputs,
        "weights": sum(part.numel() for part in model.network.parameters()),
        "card": model.card.model_dump(mode="json", exclude={"format"}),
        "validation": {"untrained": state.history[0], "trained": state.history[-1]},
    }
    rows = {"history": state.history, "trials": state.trials}
    tables = {name: pd.DataFrame(found) for name, found in rows.items() if found}
    return CommandResult(summary, tables=tables, files={MODEL_FILE: model})
